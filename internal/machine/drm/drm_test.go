package drm_test

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/drm"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
)

// refusing denies the query on nodes whose names have a prefix.
type refusing struct {
	drm.Querier
	prefix string
}

func (r refusing) QueryMemory(node, driver string) (uint64, uint64, error) {
	if strings.HasPrefix(node, r.prefix) {
		return 0, 0, fs.ErrPermission
	}
	return r.Querier.QueryMemory(node, driver)
}

func TestMemoryFallsBack(t *testing.T) {
	for name, test := range map[string]struct {
		preset, refused string
		wantMiB         uint64
	}{
		"to the card node":   {"arc-a770", "render", 16288},
		"to i915's own file": {"flex-170", "", 14248},
		"to xe's dmem entry": {"arc-pro-b60", "", 24480},
		"to an error":        {"arc-a770", "", 0},
	} {
		simtest.Run(t, name, func(t *testing.T) {
			booted := simtest.Boot(t, sim.GPU{Preset: test.preset, Count: 2})
			machine := booted.DRM()
			machine.Querier = refusing{machine.Querier, test.refused}
			memory, err := machine.Memory(simtest.First, booted.GPU(simtest.First).Driver, machine.Nodes(simtest.First))
			if memory.Total != test.wantMiB<<20 || (err != nil) != (test.wantMiB == 0) {
				t.Errorf("got %+v, %v", memory, err)
			}
		})
	}
}
