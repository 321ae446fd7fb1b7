// Package simtest boots simulated machines for tests.
package simtest

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/drm"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
)

// The addresses of a machine's first two discrete GPUs.
const (
	First  = "0000:03:00.0"
	Second = "0000:04:00.0"
)

// Machine is a kernel with real delays. It belongs in a synctest bubble, where they cost nothing.
type Machine struct {
	*sim.Kernel
	t *testing.T
}

// Boot starts a machine. The test fails if it ends with a violation.
func Boot(t *testing.T, gpus ...sim.GPU) *Machine {
	t.Helper()
	return BootMachine(t, sim.Machine{GPUs: gpus})
}

// BootMachine is Boot for a machine that is described in full.
func BootMachine(t *testing.T, machine sim.Machine) *Machine {
	t.Helper()
	kernel, err := sim.New(machine, sim.Options{Delays: sim.RealDelays()})
	assert.NoError(t, err)
	t.Cleanup(func() {
		for _, violation := range kernel.Violations() {
			t.Errorf("violation: %s", violation)
		}
	})
	return &Machine{Kernel: kernel, t: t}
}

// DRM returns the machine as the driver sees it.
func (m *Machine) DRM() drm.Machine {
	return drm.Machine{Sysfs: m.Sysfs(), Devfs: m.Devfs(), Querier: m.Kernel, Pinger: m.Kernel}
}

// Function returns what is true of the GPU or enabled VF at an address.
func (m *Machine) Function(address string) (Function, error) {
	for _, gpu := range m.Status().GPUs {
		if gpu.Address == address {
			return Function{GPU: gpu, Nodes: gpu.Nodes, MemoryMiB: gpu.MemoryMiB}, nil
		}
		for _, vf := range gpu.VFs {
			if vf.Enabled && vf.Address == address {
				return Function{GPU: gpu, VF: &vf, Nodes: vf.Nodes, MemoryMiB: vf.MemoryMiB}, nil
			}
		}
	}
	return Function{}, errors.New("nothing is at " + address)
}

// Function is a GPU, or one of its VFs.
type Function struct {
	GPU       sim.GPUStatus
	VF        *sim.VFStatus
	Nodes     []string
	MemoryMiB int
}

// GPU returns the state of the GPU at an address.
func (m *Machine) GPU(address string) sim.GPUStatus {
	m.t.Helper()
	function, err := m.Function(address)
	assert.NoError(m.t, err)
	return function.GPU
}

// VF returns the state of a VF, which is zero if it is neither enabled nor provisioned.
func (m *Machine) VF(address string, index int) sim.VFStatus {
	m.t.Helper()
	for _, vf := range m.GPU(address).VFs {
		if vf.Index == index {
			return vf
		}
	}
	return sim.VFStatus{}
}

// Write writes to sysfs, as an admin would.
func (m *Machine) Write(name, value string) {
	m.t.Helper()
	assert.NoError(m.t, m.Sysfs().WriteFile(name, []byte(value)))
}

// WantClean fails the test if the machine is not as it was at boot.
func (m *Machine) WantClean() {
	m.t.Helper()
	if left := m.Leftovers(); len(left) > 0 {
		m.t.Errorf("left behind:\n%s", strings.Join(left, "\n"))
	}
}

// Every returns each preset under each of its kernels.
func Every() []sim.GPU {
	var gpus []sim.GPU
	for _, preset := range sim.Presets() {
		for _, kernel := range preset.Kernels {
			gpus = append(gpus, sim.GPU{Preset: preset.Name, Kernel: kernel})
		}
	}
	return gpus
}

// WithVFs returns a GPU for each kernel interface through which VFs are made.
func WithVFs() []sim.GPU {
	return []sim.GPU{
		{Preset: "flex-170", Kernel: sim.KernelI915Backport},
		{Preset: "max-1550", Kernel: sim.KernelI915Backport},
		{Preset: "igpu", Kernel: sim.KernelI915DKMS},
		{Preset: "arc-pro-b60", Kernel: sim.KernelXe72},
		{Preset: "arc-pro-b60", Kernel: sim.KernelXe71},
		{Preset: "arc-pro-b60", Kernel: sim.KernelXe71, Debugfs: new(false)},
		{Preset: "arc-pro-b60", Kernel: sim.KernelXe619},
		{Preset: "arc-pro-b60", Kernel: sim.KernelXe618},
	}
}

// Each runs a subtest for each GPU, in a bubble of its own.
func Each(t *testing.T, gpus []sim.GPU, test func(*testing.T, sim.GPU)) {
	for _, gpu := range gpus {
		name := gpu.Preset + " on " + gpu.Kernel
		if gpu.Debugfs != nil && !*gpu.Debugfs {
			name += " without debugfs"
		}
		Run(t, name, func(t *testing.T) { test(t, gpu) })
	}
}

// Run runs a subtest in a bubble of its own.
func Run(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}
