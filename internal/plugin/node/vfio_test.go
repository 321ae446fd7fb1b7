package node_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/nodetest"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
)

const firstVF = "0000:03:00.1"

var (
	forVM = nodetest.ForVM
	b60   = sim.GPU{Preset: "arc-pro-b60"}
)

func wantDriver(t *testing.T, r *nodetest.Rig, address, want string) {
	t.Helper()
	got, err := r.DRM().Function(address).Driver()
	if err != nil || got != want {
		t.Errorf("%s is bound to %q, want %q; error %v", address, got, want, err)
	}
}

func TestWholeGPUForAVM(t *testing.T) {
	simtest.Each(t, []sim.GPU{flex, b60, {Preset: "arc-a770"}, {Preset: "igpu"}}, func(t *testing.T, gpu sim.GPU) {
		r := nodetest.Start(t, gpu)
		found, before := r.Status().GPUs[0], r.Node.Report()
		claim, got := r.Run("vm", forVM(r.Whole(found.Address)))
		wantDriver(t, r, found.Address, "vfio-pci")
		container := r.Containers(claim)[0]
		if want := []string{got[0].Nodes[0], "vfio/vfio", "iommu", got[0].Nodes[1]}; !slices.Equal(container.Nodes, want) || container.Env["VFIO_GROUP"] != "/dev/"+want[0] {
			t.Errorf("the VM got %+v", container)
		}
		if addresses := r.Node.Addresses("vm"); !slices.Equal(addresses, []string{found.Address}) {
			t.Errorf("the addresses are %v", addresses)
		}

		during := r.Rescan()
		if diff := cmp.Diff(before.Offers, during.Offers) + cmp.Diff(before.Findings, during.Findings); diff != "" || len(during.Missing) > 0 || len(during.InVMs) != 1 {
			t.Errorf("missing %v, in VMs %v: %s", during.Missing, during.InVMs, diff)
		}
		r.Release("vm")
		r.Run("next-vm", forVM(r.Whole(found.Address)))
		r.Release("next-vm")
		r.Run("container", r.Whole(found.Address))
		wantDriver(t, r, found.Address, found.Driver)
		r.Release("container")
		r.WantNothingLeft()
		if warnings := r.Warnings(); len(warnings) > 0 {
			t.Errorf("warned of %v", warnings)
		}
	})
	simtest.Run(t, "gets back the override that was found", func(t *testing.T) {
		r := nodetest.Start(t, flex)
		r.Write(sysfs.Device(first, "driver_override"), "i915")
		r.Run("vm", forVM(r.Whole(first)))
		r.Release("vm")
		if r.Settle(); r.GPU(first).Override != "i915" || r.GPU(first).Driver != "i915" {
			t.Errorf("got %+v", r.GPU(first))
		}
	})
	simtest.Run(t, "follows lingering VFs, and is followed by new ones", func(t *testing.T) {
		r := nodetest.Start(t, b60)
		for _, result := range []ledger.Result{r.OneOf(0, first, 0, 0), forVM(r.Whole(first)), r.OneOf(0, first, 0, 0)} {
			r.Run("a", result)
			r.Release("a")
		}
		r.WantNothingLeft()
	})
	simtest.Run(t, "goes back if its reservation ends unprepared", func(t *testing.T) {
		r := nodetest.Start(t, flex)
		r.Reserve("vm", forVM(r.Whole(first)))
		r.Settle()
		wantDriver(t, r, first, "vfio-pci")
		r.Deallocate("vm")
		r.WantNothingLeft()
		wantDriver(t, r, first, "i915")
	})
	simtest.Run(t, "keeps its driver while VFIO fails, and says why", func(t *testing.T) {
		r := nodetest.Start(t, flex)
		fault := sim.Fault{Kind: sim.FaultWriteFails, Path: "vfio-pci/bind"}
		assert.NoError(t, r.Inject(fault))
		claim := r.Reserve("vm", forVM(r.Whole(first)))
		assert.ErrorContains(t, r.Prepare(claim), "bind 0000:03:00.0 to vfio-pci")
		wantDriver(t, r, first, "i915")
		if r.Writes() > 100 {
			t.Errorf("made %d writes", r.Writes())
		}
		assert.NoError(t, r.Clear(fault))
		assert.NoError(t, r.Prepare(claim))
		r.Enter(claim)
	})
	simtest.Each(t, []sim.GPU{{Preset: "flex-170", Kernel: sim.KernelXe71, ExistingVFs: 2}, {Preset: "arc-pro-b60", ExistingVFs: 4}}, func(t *testing.T, gpu sim.GPU) {
		r := nodetest.Start(t, gpu)
		r.Run("neighbour", r.Whole("0000:03:00.2"))
		r.Run("vm", forVM(r.Whole(firstVF)))
		wantDriver(t, r, firstVF, "xe-vfio-pci")
		r.Rescan()
		r.Release("vm")
		r.Run("container", r.Whole(firstVF))
		r.Release("container", "neighbour")
		r.WantNothingLeft()
	})
}

func TestVFForAVM(t *testing.T) {
	simtest.Each(t, simtest.WithVFs(), func(t *testing.T, gpu sim.GPU) {
		r := nodetest.Start(t, gpu)
		pf := r.Status().GPUs[0]
		r.Run("neighbour", r.OneOf(0, pf.Address, 0, 0))
		for _, uid := range []string{"container", "vm", "next-vm", "last"} {
			result, driver := r.OneOf(0, pf.Address, 0, 0), pf.Driver
			if strings.HasSuffix(uid, "vm") {
				if result, driver = forVM(result), "vfio-pci"; r.DRM().Function(first).HasDriver("xe-vfio-pci") {
					driver = "xe-vfio-pci"
				}
			}
			_, got := r.Run(uid, result)
			wantDriver(t, r, got[0].VF.Address, driver)
			if booked := r.NodeState.Spec.PreparedClaims[uid][0].Memory; uint64(got[0].MemoryMiB) < booked || r.Node.Addresses(uid)[0] != got[0].VF.Address {
				t.Errorf("%s booked %d MiB and got %+v, at %v", uid, booked, got[0].VF, r.Node.Addresses(uid))
			}
			if report := r.Rescan(); len(report.Offers) != 1 || slices.Contains(reasons(report), discovery.BoundToVFIO) {
				t.Errorf("the node reports %+v", report)
			}
			r.Release(uid)
		}
		r.Release("neighbour")
		r.WantNothingLeft()
	})
}

// The simulator records a violation at any write that would block on the VM.
func TestVMOutlivesItsClaim(t *testing.T) {
	type allocation func(*nodetest.Rig) ledger.Result
	whole := func(r *nodetest.Rig) ledger.Result { return r.Whole(first) }
	vf := func(r *nodetest.Rig) ledger.Result { return r.OneOf(7, first, 0, 0) }
	for name, test := range map[string]struct{ vm, next allocation }{
		"a whole GPU is not unbound":     {whole, whole},
		"a whole GPU is not passed on":   {whole, func(r *nodetest.Rig) ledger.Result { return forVM(whole(r)) }},
		"a VF is not unbound":            {vf, vf},
		"VFs are not removed":            {vf, whole},
		"the number of VFs is unchanged": {vf, func(r *nodetest.Rig) ledger.Result { return r.OneOf(3, first, 0, 0) }},
	} {
		simtest.Run(t, name, func(t *testing.T) {
			r := nodetest.Start(t, b60)
			r.Run("vm", forVM(test.vm(r)))
			writes := r.Writes()
			assert.NoError(t, r.Node.Unprepare("vm"))
			r.Deallocate("vm")
			r.Sync()
			nodetest.Wait(2 * nodetest.Linger)
			next := r.Reserve("next", test.next(r))
			assert.ErrorContains(t, r.Prepare(next), "a VM still has it open")
			if r.Writes() != writes || !slices.Contains(r.Warnings(), node.ReasonChangeFailed) {
				t.Errorf("made %d writes, and warned of %v", r.Writes()-writes, r.Warnings())
			}

			r.Exit("vm")
			nodetest.Wait(nodetest.LastRetry)
			r.Settle()
			assert.NoError(t, r.Prepare(next))
			r.Enter(next)
			r.Release("next")
			r.WantNothingLeft()
		})
	}
	simtest.Run(t, "the other VFs still serve", func(t *testing.T) {
		r := nodetest.Start(t, b60)
		r.Run("a", vf(r))
		r.Run("vm", forVM(vf(r)))
		assert.NoError(t, r.Node.Unprepare("vm"))
		r.Deallocate("vm")
		r.Release("a")
		r.Run("b", vf(r))
		r.Release("b", "vm")
		r.WantNothingLeft()
	})
}

func reasons(report node.Report) (all []string) {
	for _, finding := range report.Findings {
		all = append(all, finding.Reason)
	}
	return all
}

func TestVMIsRefused(t *testing.T) {
	for name, test := range map[string]struct {
		machine   sim.Machine
		configure func(*node.Config)
		finding   string
		vfIsGiven bool
	}{
		"on the GPU of the console":  {machine: sim.Machine{GPUs: []sim.GPU{{Preset: "arc-pro-b60", BootVGA: true}}}, finding: discovery.DrivesConsole, vfIsGiven: true},
		"without an IOMMU":           {machine: sim.Machine{GPUs: []sim.GPU{b60}, IOMMU: new(false)}, finding: discovery.UnusableGroup},
		"without the VFIO modules":   {machine: sim.Machine{GPUs: []sim.GPU{b60}, VFIO: new(false)}, finding: discovery.NoVFIODriver},
		"unless VFIO is switched on": {machine: sim.Machine{GPUs: []sim.GPU{b60}}, configure: func(c *node.Config) { c.Features.VFIO = false }},
		"where a rule forbids it": {machine: sim.Machine{GPUs: []sim.GPU{b60}}, finding: offer.ReasonLimited, configure: func(c *node.Config) {
			c.Offers = offer.Config{Uses: []offer.Use{offer.UseWhole, offer.UseVF}}
		}},
	} {
		simtest.Run(t, name, func(t *testing.T) {
			r := nodetest.NewOn(t, test.machine)
			r.Configure = test.configure
			r.Restart()
			if got := strings.Join(slices.Compact(reasons(r.Node.Report())), " "); got != test.finding {
				t.Errorf("the findings are %q", got)
			}
			r.Allocate(nodetest.Claim("a", forVM(r.Whole(first))))
			assert.ErrorContains(t, r.Sync().Refused["a"], "cannot be given to a VM")
			r.Allocate(nodetest.Claim("a", forVM(r.OneOf(0, first, 0, 0))))
			if err := r.Sync().Refused["a"]; (err == nil) != test.vfIsGiven {
				t.Errorf("for a VF, got %v", err)
			}
		})
	}
	simtest.Run(t, "someone else's VF whose scrub cannot be awaited", func(t *testing.T) {
		r := nodetest.Start(t, sim.GPU{Preset: "flex-170", ExistingVFs: 1})
		r.Allocate(nodetest.Claim("a", forVM(r.Whole(firstVF))))
		assert.ErrorContains(t, r.Sync().Refused["a"], "cannot be given to a VM")
		assert.Equal(t, []string{offer.ReasonForeignVFs, discovery.ScrubUnknown}, reasons(r.Node.Report()))
	})
	simtest.Run(t, "a shared IOMMU group", func(t *testing.T) {
		r := nodetest.Start(t, sim.GPU{Preset: "arc-pro-b60", SharedIOMMUGroup: true})
		r.Allocate(nodetest.Claim("a", forVM(r.Whole(first))))
		assert.ErrorContains(t, r.Sync().Refused["a"], "cannot be given to a VM")
		r.Allocate(nodetest.Claim("a", forVM(r.OneOf(7, first, 0, 0))))
		assert.ErrorContains(t, r.Sync().Refused["a"], "cannot be given to a VM")
		r.Run("a", r.OneOf(7, first, 0, 0))
		r.Release("a")
		r.WantNothingLeft()
	})
}
