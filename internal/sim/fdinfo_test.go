package sim_test

import (
	"errors"
	"io/fs"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/fdinfo"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
)

func TestAProcessShowsInProcWhileItHasANodeOpen(t *testing.T) {
	for name, test := range map[string]struct {
		gpu           sim.GPU
		node, address string
		want          fdinfo.Engine
	}{
		"i915":       {sim.GPU{Preset: "arc-a770"}, "renderD128", "0000:03:00.0", fdinfo.Engine{Busy: 2e9, Capacity: 4}},
		"integrated": {sim.GPU{Preset: "igpu"}, "renderD128", "0000:00:02.0", fdinfo.Engine{Busy: 2e9, Capacity: 4}},
		"xe":         {sim.GPU{Preset: "arc-pro-b60"}, "renderD128", "0000:03:00.0", fdinfo.Engine{Busy: 38e6, InCycles: true, Clock: 19e6, Capacity: 4}},
		"a VF of xe": {sim.GPU{Preset: "arc-pro-b60", ExistingVFs: 1}, "renderD129", "0000:03:00.1", fdinfo.Engine{}},
	} {
		simtest.Run(t, name, func(t *testing.T) {
			k := simtest.Boot(t, test.gpu)
			file, err := k.OpenIn(sim.Process{PID: "42", Descriptors: []string{"3", "4"}, MemoryMiB: 5, BusyPercent: 50}, test.node, "tenant")
			assert.NoError(t, err)
			time.Sleep(time.Second)
			text, err := k.Procfs().ReadFile("42/fdinfo/4")
			assert.NoError(t, err)
			got, _ := fdinfo.Parse(string(text))
			if diff := cmp.Diff(test.address, got.Address) + cmp.Diff(&fdinfo.Memory{Private: 5 << 20}, got.Memory) + cmp.Diff(test.want, got.Engines["compute"]); diff != "" {
				t.Error(diff)
			}
			assert.NoError(t, file.Close())
			if _, err := k.Procfs().Stat("42"); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("After the close, the process is still there: %v", err)
			}
		})
	}
}
