package discovery_test

import (
	"strings"
	"testing"
	"testing/synctest"

	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/drm"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
)

func TestScanAgreesWithTheMachine(t *testing.T) {
	simtest.Each(t, simtest.Every(), func(t *testing.T, gpu sim.GPU) {
		gpu.NUMANode = new(1)
		machine := simtest.Boot(t, gpu)
		inventory, err := discovery.Scan(machine.DRM())
		assert.NoError(t, err)
		truth := machine.Status().GPUs
		if len(inventory.GPUs) != len(truth) || len(inventory.Skipped) > 0 || machine.Writes() > 0 {
			t.Fatalf("got %+v after %d writes", inventory, machine.Writes())
		}
		maxVFs := map[string]int{"flex-140": 31, "flex-170": 31, "max-1550": 63, "arc-pro-b60": 7, "igpu": 7}[gpu.Preset]
		if gpu.Kernel == sim.KernelI915Upstream {
			maxVFs = 0
		}
		for i, got := range inventory.GPUs {
			want := truth[i]
			if got.Address != want.Address || got.DeviceID.String() != want.DeviceID.String() || got.Driver != want.Driver ||
				got.Render != want.Nodes[0] || got.Card != want.Nodes[1] || got.Model == "Unknown" || got.SubVendorID == 0 || got.SubDeviceID == 0 ||
				got.MemoryMiB == nil || *got.MemoryMiB != uint64(want.MemoryMiB) || got.Integrated != (gpu.Preset == "igpu") ||
				got.MaxVFs != maxVFs || got.NUMANode == nil || *got.NUMANode != 1 || !strings.HasPrefix(got.PCIeRoot, "pci0000:") || (len(got.Findings) > 0) != (maxVFs == 0) {
				t.Errorf("got %+v for %+v", got, want)
			}
		}
	})
}

func TestScanListsExistingVFs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// With more than ten, the links do not sort by number.
		machine := simtest.Boot(t, sim.GPU{Preset: "flex-170", ExistingVFs: 12})
		inventory, err := discovery.Scan(machine.DRM())
		assert.NoError(t, err)
		if len(inventory.GPUs) != 13 || inventory.GPUs[0].NumVFs != 12 {
			t.Fatalf("got %+v", inventory)
		}
		for _, got := range inventory.GPUs[1:] {
			want := machine.VF(simtest.First, got.VFIndex)
			if got.Address != want.Address || got.ParentAddress != simtest.First || got.Siblings != 12 || got.MaxVFs != 0 || *got.MemoryMiB != uint64(want.MemoryMiB) {
				t.Errorf("got %+v for %+v", got, want)
			}
		}
	})
}

// noConfigfs hides what an admin has told xe.
type noConfigfs struct{ sim.Sysfs }

func (n noConfigfs) ReadFile(name string) ([]byte, error) {
	return n.Sysfs.ReadFile(strings.Replace(name, "kernel/config", "absent", 1))
}

func TestAnAdminOnlyPFIsToldByEitherSign(t *testing.T) {
	for name, hide := range map[string]func(*drm.Machine){
		"the query": func(m *drm.Machine) { m.Sysfs = noConfigfs{m.Sysfs.(sim.Sysfs)} },
		"configfs":  func(m *drm.Machine) { m.Querier = noQuery{} },
	} {
		for preset, memory := range map[string]uint64{"arc-pro-b60": 24480, "igpu": 0} {
			simtest.Run(t, name+" on "+preset, func(t *testing.T) {
				machine := simtest.Boot(t, sim.GPU{Preset: preset, Kernel: sim.KernelXe72, AdminOnly: true}).DRM()
				hide(&machine)
				scanner := discovery.NewScanner(machine, clock.RealClock{})
				for range 2 {
					inventory, err := scanner.Scan()
					assert.NoError(t, err)
					if got := inventory.GPUs[0]; !got.AdminOnly || *got.MemoryMiB != memory || got.MaxVFs != 7 || len(got.Findings) != 1 {
						t.Errorf("got %+v", got)
					}
				}
			})
		}
	}
}
