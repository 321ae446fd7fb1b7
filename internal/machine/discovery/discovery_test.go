package discovery_test

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/discovery"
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
				got.Render != want.Nodes[0] || got.Card != want.Nodes[1] || got.Model == "Unknown" ||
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
