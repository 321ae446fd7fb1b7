package node_test

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/nodetest"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// eachPrebound runs a test on each kind of function that an admin binds to VFIO at boot.
func eachPrebound(t *testing.T, test func(t *testing.T, r *nodetest.Rig, address, driver string)) {
	for name, kind := range map[string]struct {
		gpu     sim.GPU
		address string
	}{
		"a GPU":                 {sim.GPU{Preset: "flex-170", Driver: "vfio-pci"}, first},
		"a GPU on xe-vfio-pci":  {sim.GPU{Preset: "arc-pro-b60", Driver: "xe-vfio-pci"}, first},
		"the only, integrated":  {sim.GPU{Preset: "igpu", BootVGA: true, Driver: "vfio-pci"}, "0000:00:02.0"},
		"a VF":                  {sim.GPU{Preset: "arc-pro-b60", Kernel: sim.KernelXe72, ExistingVFs: 4, Driver: "vfio-pci"}, firstVF},
		"a VF on xe-vfio-pci":   {sim.GPU{Preset: "arc-pro-b60", ExistingVFs: 4, Driver: "xe-vfio-pci"}, firstVF},
		"a VF of an Arrow Lake": {sim.GPU{Preset: "igpu", DeviceID: 0x7d67, ExistingVFs: 2, Driver: "vfio-pci"}, "0000:00:02.1"},
	} {
		simtest.Run(t, name, func(t *testing.T) {
			r := nodetest.New(t, kind.gpu)
			r.BeforeWrite = func(write string) error {
				if strings.Contains(write, "bind = ") || strings.Contains(write, "driver_override") || strings.Contains(write, "drivers_probe") {
					t.Errorf("the binding was touched: %s", write)
				}
				return nil
			}
			r.Restart()
			test(t, r, kind.address, kind.gpu.Driver)
		})
	}
}

func wantVMOnly(t *testing.T, r *nodetest.Rig, address string) {
	t.Helper()
	report := r.Rescan()
	var got []offer.Offer
	for uid, gpu := range report.Offers {
		if names.Address(uid) == address {
			got = gpu.Offers
		}
	}
	if len(got) != 1 || got[0].Mode != v1alpha2.ModeWhole || !got[0].VFIO || !got[0].VMOnly || got[0].Retired || len(report.Missing) > 0 {
		t.Errorf("the offers are %+v, and %v are missing", got, report.Missing)
	}
	for _, finding := range report.Findings {
		if !offer.IsHarmless(finding) {
			t.Errorf("found %+v", finding)
		}
	}
}

func TestWhatAnAdminBoundToVFIOGoesToVMsAndStaysBound(t *testing.T) {
	for name, meanwhile := range map[string]func(*nodetest.Rig) error{
		"undisturbed":              func(*nodetest.Rig) error { return nil },
		"across a restart":         func(r *nodetest.Rig) error { r.Restart(); return nil },
		"across a reboot":          func(r *nodetest.Rig) error { r.Reboot(); r.Restart(); return nil },
		"across a lost checkpoint": loseCheckpoint,
	} {
		t.Run(name, func(t *testing.T) {
			eachPrebound(t, func(t *testing.T, r *nodetest.Rig, address, driver string) {
				wantVMOnly(t, r, address)
				claim, _ := r.Run("vm", forVM(r.Whole(address)))
				assert.NoError(t, meanwhile(r))
				assert.NoError(t, r.Prepare(claim))
				r.Enter(claim)
				r.Release("vm")
				r.Settle()
				wantVMOnly(t, r, address)
				r.Run("next-vm", forVM(r.Whole(address)))
				r.Release("next-vm")
				r.WantNothingLeft()
				wantDriver(t, r, address, driver)
			})
		})
	}
}

func loseCheckpoint(r *nodetest.Rig) error {
	r.Stop()
	defer r.Restart()
	return errors.Join(os.Remove(r.Checkpoint.Path), os.Remove(r.Checkpoint.Spare))
}

func TestWhatWeBoundToVFIOGoesBackAfterALostCheckpoint(t *testing.T) {
	for address, gpu := range map[string]sim.GPU{first: b60, firstVF: {Preset: "arc-pro-b60", ExistingVFs: 4}} {
		simtest.Run(t, address, func(t *testing.T) {
			r := nodetest.Start(t, gpu)
			r.Run("vm", forVM(r.Whole(address)))
			assert.NoError(t, loseCheckpoint(r))
			r.Release("vm")
			r.WantNothingLeft()
			wantDriver(t, r, address, "xe")
		})
	}
}

func TestEachVMOfAnAdminsVFWaitsForItsScrub(t *testing.T) {
	eachXe(t, sim.GPU{Preset: "arc-pro-b60", ExistingVFs: 4, Driver: "vfio-pci"}, func(t *testing.T, r *nodetest.Rig) {
		runOnCleanVF(t, r, "vm", forVM(r.Whole(firstVF)))
		runOnCleanVF(t, r, "next-vm", forVM(r.Whole(firstVF)))
		r.WantNothingLeft()
		wantDriver(t, r, firstVF, "vfio-pci")
	})
}

func TestWhatAnAdminBoundToVFIOIsRefused(t *testing.T) {
	t.Run("to a container", func(t *testing.T) {
		eachPrebound(t, func(t *testing.T, r *nodetest.Rig, address, _ string) {
			// The GpuAllocationState would refuse it, and the node must not count on that.
			claim := nodetest.Claim("container", r.Whole(address))
			reservation := r.Reserve("container", forVM(r.Whole(address)))
			r.Deallocate(reservation.UID)
			reserved := r.NodeState.DeepCopy().Spec.AllocatedClaims
			reserved["container"].Gpus[0].VFIO, reserved["container"].Gpus[0].Request = false, claim.Held[0].Request
			r.Node.SetReservations(reserved)
			assert.ErrorContains(t, r.Prepare(claim), "cannot be given to a container")
			assert.Equal(t, 0, len(r.Node.Report().Prepared))
		})
	})
	simtest.Run(t, "to a container, before a scan has seen it", func(t *testing.T) {
		r := nodetest.Start(t, flex)
		claim := r.Reserve("container", r.Whole(first))
		assert.NoError(t, r.DRM().Function(first).Rebind("vfio-pci", "vfio-pci"))
		assert.ErrorContains(t, r.Prepare(claim), "only a VM can have it")
	})
	t.Run("while a VM of someone else's has it", func(t *testing.T) {
		eachPrebound(t, func(t *testing.T, r *nodetest.Rig, address, _ string) {
			function, err := r.Function(address)
			assert.NoError(t, err)
			vm, err := r.Open(function.Nodes[0], "libvirt")
			assert.NoError(t, err)
			claim := r.Reserve("vm", forVM(r.Whole(address)))
			assert.ErrorContains(t, r.Prepare(claim), "a VM still has it open")
			assert.NoError(t, vm.Close())
			assert.NoError(t, r.Prepare(claim))
		})
	})
	t.Run("with the VFIO classes off", func(t *testing.T) {
		eachPrebound(t, func(t *testing.T, r *nodetest.Rig, address, _ string) {
			r.Node.SetFeatures(offer.Features{Sharing: true, Taints: true})
			report := r.Rescan()
			i := slices.IndexFunc(report.Findings, func(f v1alpha2.Finding) bool { return f.PCIAddress == address })
			if modesOn(r, address) != "" || len(report.Missing) > 0 || i < 0 || !strings.Contains(report.Findings[i].Cure, "classes.vfio.enabled=true") {
				t.Errorf("the node reports %+v", report)
			}
		})
	})
}
