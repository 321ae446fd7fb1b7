package kernel

import (
	"io"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/pci"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
)

func simulator(t *testing.T) machine { return simulate(t, "gpus: [{preset: arc-pro-b60}]") }

func simulate(t *testing.T, file string) machine {
	t.Helper()
	description, err := sim.ParseMachine([]byte(file))
	assert.NoError(t, err)
	kernel, err := sim.New(description, sim.Options{})
	assert.NoError(t, err)
	// A reboot ends any write that a failed test left blocked.
	t.Cleanup(kernel.Reboot)

	open := func(pick func(nodes []string) string) hold {
		return func(t *testing.T, f pci.Function) io.Closer {
			nodes, err := f.VFIONodes()
			assert.NoError(t, err)
			file, err := kernel.Open(pick(nodes), "vm")
			assert.NoError(t, err)
			return file
		}
	}
	bus := pci.Bus{Sysfs: kernel.Sysfs(), Devfs: kernel.Devfs()}
	m := machine{
		Bus: bus, pf: bus.Function("0000:03:00.0"), native: "xe", vfDriver: "xe", vfBAR: 2,
		holds: map[string]hold{
			"group":  open(func(nodes []string) string { return nodes[0] }),
			"device": open(func(nodes []string) string { return nodes[len(nodes)-1] }),
		},
		sharingGroup: func(t *testing.T) pci.Function {
			return simulate(t, "gpus: [{preset: arc-pro-b60, sharedIOMMUGroup: true}]").enable(t, 2)
		},
	}
	assert.NoError(t, m.pf.SetAutoprobe(false))
	return m
}
