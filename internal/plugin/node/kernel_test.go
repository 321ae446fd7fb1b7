package node_test

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/nodetest"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// modesOn lists the modes in which the function at an address is offered.
func modesOn(r *nodetest.Rig, address string) string {
	var modes []string
	for uid, gpu := range r.Node.Report().Offers {
		for _, o := range gpu.Offers {
			if names.Address(uid) == address && !o.Retired {
				modes = append(modes, string(o.Mode))
			}
		}
	}
	return strings.Join(slices.Compact(modes), " ")
}

func startOn(t *testing.T, machine sim.Machine) *nodetest.Rig {
	t.Helper()
	r := nodetest.NewOn(t, machine)
	r.Restart()
	return r
}

// eachXe runs a test on each kind of xe that can tell when a scrub has ended, with slow scrubs.
func eachXe(t *testing.T, gpu sim.GPU, test func(*testing.T, *nodetest.Rig)) {
	for _, kind := range []struct {
		kernel   string
		lockdown bool
	}{{sim.KernelXe618, false}, {sim.KernelXe619, false}, {sim.KernelXe619, true}, {sim.KernelXe72, false}, {sim.KernelXe72, true}} {
		simtest.Run(t, fmt.Sprintf("%+v", kind), func(t *testing.T) {
			gpu.Kernel = kind.kernel
			r := startOn(t, sim.Machine{GPUs: []sim.GPU{gpu}, Lockdown: kind.lockdown})
			assert.NoError(t, r.Inject(sim.Fault{Kind: sim.FaultScrubSlow, Address: first}))
			test(t, r)
		})
	}
}

// runOnCleanVF runs a claim on the first VF, which must hold nothing of anyone's by then.
func runOnCleanVF(t *testing.T, r *nodetest.Rig, uid string, result ledger.Result) {
	t.Helper()
	claim := r.Reserve(uid, result)
	assert.NoError(t, r.Prepare(claim))
	if vf := r.VF(first, 0); vf.Dirty || vf.Scrubbing {
		t.Errorf("%s gets %+v", uid, vf)
	}
	r.Enter(claim)
	r.Release(uid)
}

func TestEachTenantOfOurVFWaitsForItsScrub(t *testing.T) {
	eachXe(t, b60, func(t *testing.T, r *nodetest.Rig) {
		runOnCleanVF(t, r, "container", r.OneOf(0, first, 0, 0))
		runOnCleanVF(t, r, "vm", forVM(r.OneOf(0, first, 0, 0)))
		runOnCleanVF(t, r, "last", r.OneOf(0, first, 0, 0))
		r.WantNothingLeft()
	})
}

func TestSomeoneElsesVFIsScrubbedBeforeAndAfterAVM(t *testing.T) {
	eachXe(t, sim.GPU{Preset: "arc-pro-b60", ExistingVFs: 4}, func(t *testing.T, r *nodetest.Rig) {
		runOnCleanVF(t, r, "container", r.Whole(firstVF))
		runOnCleanVF(t, r, "vm", forVM(r.Whole(firstVF)))
		runOnCleanVF(t, r, "next-vm", forVM(r.Whole(firstVF)))
		runOnCleanVF(t, r, "last", r.Whole(firstVF))
		r.WantNothingLeft()
	})
}

func TestWhatTheKernelCannotDoSafelyIsNotOffered(t *testing.T) {
	const integrated = "0000:00:02.0"
	on := func(gpu sim.GPU) sim.Machine { return sim.Machine{GPUs: []sim.GPU{gpu}} }
	secureBoot := func(gpu sim.GPU) sim.Machine {
		return sim.Machine{GPUs: []sim.GPU{gpu}, Lockdown: true, VFIO: new(false)}
	}
	for name, test := range map[string]struct {
		machine        sim.Machine
		address, modes string
		finding        string
		harmless       bool
	}{
		"VFs whose scrub cannot be awaited":  {secureBoot(b60), first, "whole shared", discovery.ScrubUnknown, false},
		"but VFs that have no memory":        {secureBoot(sim.GPU{Preset: "igpu", Kernel: sim.KernelXe72}), integrated, "whole shared vf", "", false},
		"work on an admin-only PF":           {on(sim.GPU{Preset: "arc-pro-b60", Kernel: sim.KernelXe72, AdminOnly: true}), first, "vf", discovery.AdminOnly, true},
		"VFs of dkms on Meteor Lake":         {on(sim.GPU{Preset: "igpu", DeviceID: 0x7d55}), integrated, "whole shared", discovery.UnsafeUnbind, true},
		"VFs of dkms on Arrow Lake":          {on(sim.GPU{Preset: "igpu", DeviceID: 0x7d67}), integrated, "whole shared", discovery.UnsafeUnbind, true},
		"but those of the backport there":    {on(sim.GPU{Preset: "igpu", DeviceID: 0x7d55, Kernel: sim.KernelI915Backport}), integrated, "whole shared vf", "", false},
		"someone's VF that outgrows its BAR": {on(sim.GPU{Preset: "max-1550", ExistingVFs: 10, FixedVFBAR: true}), firstVF, "", discovery.BeyondBAR, false},
	} {
		simtest.Run(t, name, func(t *testing.T) {
			r := nodetest.NewOn(t, test.machine)
			r.Configure = func(c *node.Config) { c.Features.VFIO = false }
			r.Restart()
			assert.Equal(t, test.modes, modesOn(r, test.address))
			var got v1alpha2.Finding
			for _, finding := range r.Node.Report().Findings {
				if finding.PCIAddress == test.address {
					got = finding
				}
			}
			assert.Equal(t, test.finding, got.Reason)
			assert.Equal(t, test.harmless, offer.IsHarmless(got))
			if strings.Contains(test.modes, "vf") {
				r.Run("a", r.OneOf(0, test.address, 0, 0))
				r.Release("a")
				r.WantNothingLeft()
			}
		})
	}
	simtest.Run(t, "and is no finding where no VFs are wanted", func(t *testing.T) {
		r := nodetest.NewOn(t, secureBoot(b60))
		r.Configure = func(c *node.Config) { c.Features.VFIO, c.Features.NoVFs = false, true }
		r.Restart()
		assert.Equal(t, 0, len(r.Node.Report().Findings))
	})
	simtest.Run(t, "someone's VF of dkms on Arrow Lake, to a VM", func(t *testing.T) {
		r := nodetest.Start(t, sim.GPU{Preset: "igpu", DeviceID: 0x7d67, ExistingVFs: 2})
		r.Run("container", r.Whole("0000:00:02.2"))
		r.Allocate(nodetest.Claim("vm", forVM(r.Whole("0000:00:02.1"))))
		assert.ErrorContains(t, r.Sync().Refused["vm"], "cannot be given to a VM")
	})
}

// hiding takes files out of sight, as if an earlier release had not looked at them.
type hiding struct {
	sysfs.FS
	suffix string
}

func (h hiding) Stat(name string) (fs.FileInfo, error) { return fs.Stat(h.FS, name) }

func (h hiding) Open(name string) (fs.File, error) {
	if strings.HasSuffix(name, h.suffix) {
		return nil, fs.ErrNotExist
	}
	return h.FS.Open(name)
}

func TestAVFAboveTheBARFromBeforeAnUpgradeRunsOn(t *testing.T) {
	simtest.Run(t, "until its claim ends", func(t *testing.T) {
		r := nodetest.New(t, flex)
		r.Configure = func(c *node.Config) { c.Machine.Sysfs = hiding{c.Machine.Sysfs, "/resource"} }
		r.Restart()
		claim := r.Reserve("large", r.OneOf(16, first, 12288, 0))
		assert.NoError(t, r.Prepare(claim))
		r.Sync()
		containers, writes := r.Containers(claim), r.Writes()

		r.Configure = nil
		r.Restart()
		nodetest.Wait(2 * nodetest.Linger)
		assert.NoError(t, r.Prepare(claim))
		assert.Equal(t, containers, r.Containers(claim))
		assert.Equal(t, writes, r.Writes())
		assert.Equal(t, 1, len(r.Rescan().Offers.Retired()))

		r.Release("large")
		assert.Equal(t, 0, len(r.Rescan().Offers.Retired()))
		_, got := r.Run("next", r.OneOf(15, first, 12288, 0))
		assert.Equal(t, 12288, got[0].MemoryMiB)
	})
	simtest.Run(t, "and after a reboot fails its claim, but not the GPU", func(t *testing.T) {
		r := nodetest.New(t, flex)
		r.Configure = func(c *node.Config) { c.Machine.Sysfs = hiding{c.Machine.Sysfs, "/resource"} }
		r.Restart()
		assert.NoError(t, r.Prepare(r.Reserve("large", r.OneOf(16, first, 12288, 0))))
		r.Configure = nil
		r.Reboot()
		r.Restart()
		nodetest.Wait(5 * time.Minute)
		report := r.Rescan()
		assert.Equal(t, []int{1, 0}, []int{len(report.FailedClaims), len(report.FailingGPUs)})
	})
}

func TestAVFWhoseUnbindCanCrashTheHostStaysUntilAReboot(t *testing.T) {
	simtest.Run(t, "made before an upgrade", func(t *testing.T) {
		const address = "0000:00:02.0"
		r := nodetest.New(t, sim.GPU{Preset: "igpu", DeviceID: 0x7d55})
		r.Configure = func(c *node.Config) { c.Machine.Sysfs = likeBackport{c.Machine.Sysfs} }
		r.Restart()
		ended, _ := r.Run("ended", r.OneOf(0, address, 0, 0))
		staying, _ := r.Run("staying", r.OneOf(0, address, 0, 0))
		r.Configure = nil
		r.Restart()
		writes := r.Writes()
		r.Release(ended.UID)
		r.Settle()
		assert.NoError(t, r.Prepare(staying))
		assert.Equal(t, writes, r.Writes())

		r.Reboot()
		r.Restart()
		assert.ErrorContains(t, r.Prepare(staying), "can crash the host")
		r.Release(staying.UID)
		r.Settle()
		r.Rescan()
		r.Run("whole", r.Whole(address))
	})
}

// likeBackport has the link by which the plugin tells the backport, whose VFs are safe to unbind.
type likeBackport struct{ sysfs.FS }

func (l likeBackport) Stat(name string) (fs.FileInfo, error) {
	if card, found := strings.CutSuffix(name, "/iov"); found {
		name = card
	}
	return fs.Stat(l.FS, name)
}

func TestVFsWhoseScrubCannotBeAwaitedServeTheirClaimsOut(t *testing.T) {
	simtest.Run(t, "across an upgrade and a reboot", func(t *testing.T) {
		r := nodetest.Start(t, b60)
		a, _ := r.Run("a", r.OneOf(7, first, 0, 0))
		b, _ := r.Run("b", r.OneOf(7, first, 0, 0))
		r.Configure = func(c *node.Config) { c.Machine.Sysfs = withoutScrubs{c.Machine.Sysfs} }
		r.Reboot()
		r.Restart()
		assert.Equal(t, "whole shared", modesOn(r, first))
		for _, claim := range []ledger.Claim{a, b} {
			assert.NoError(t, r.Prepare(claim))
			r.Enter(claim)
		}
		r.Release("a")
		r.Settle()
		r.Release("b")
		r.WantNothingLeft()
		assert.Equal(t, 0, len(r.Warnings()))
	})
}

// withoutScrubs has neither debugfs nor xe-vfio-pci.
type withoutScrubs struct{ sysfs.FS }

func (w withoutScrubs) Stat(name string) (fs.FileInfo, error) {
	if strings.HasPrefix(name, "kernel/debug") || strings.HasSuffix(name, "xe-vfio-pci") {
		return nil, fs.ErrNotExist
	}
	return fs.Stat(w.FS, name)
}
