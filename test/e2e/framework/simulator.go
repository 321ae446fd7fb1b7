//go:build e2e

package framework

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

var errNotLocal = errors.New("this test needs the local cluster; on others, use -run TestAnyCluster")

// Simulator is the kernel of the local cluster's node.
type Simulator struct{ f *Framework }

// Simulator returns the simulator.
func (f *Framework) Simulator() Simulator { return Simulator{f} }

func (c *Cluster) simulatorCommand(args ...string) (string, error) {
	if !c.local {
		return "", errNotLocal
	}
	return c.execIn(simulator, append([]string{"gpu-sim"}, args...)...)
}

func (c *Cluster) simulatorStatus() (status sim.Status, err error) {
	out, err := c.simulatorCommand("status", "-o", "json")
	if err != nil {
		return status, err
	}
	return status, json.Unmarshal([]byte(out), &status)
}

// Status describes the whole machine.
func (s Simulator) Status() sim.Status {
	s.f.t.Helper()
	status, err := s.f.simulatorStatus()
	s.f.Must(err)
	return status
}

// Hardware describes some GPUs, in the order of their addresses.
func (s Simulator) Hardware(gpus ...GPU) []sim.GPUStatus {
	s.f.t.Helper()
	found := slices.DeleteFunc(s.Status().GPUs, func(status sim.GPUStatus) bool {
		return !slices.ContainsFunc(gpus, func(gpu GPU) bool { return gpu.Address == status.Address })
	})
	s.f.Must(Differ("number of GPUs in the simulator", len(gpus), len(found)))
	return found
}

// Watch returns a check that nothing about some GPUs has changed since the call: no VF, quota,
// binding, reset count or tenant.
func (s Simulator) Watch(gpus ...GPU) func() error {
	s.f.t.Helper()
	before := s.Hardware(gpus...)
	return func() error { return Differ("the hardware", before, s.Hardware(gpus...)) }
}

// AwaitNoVFs waits until a GPU has neither VFs nor quotas.
func (s Simulator) AwaitNoVFs(gpu GPU) {
	s.f.t.Helper()
	s.f.Eventually("GPU "+gpu.UID+" to have no VFs", func() error { return Differ("VFs", nil, s.Hardware(gpu)[0].VFs) })
}

// Inject starts a fault, given as to "gpu-sim inject". It lasts until end is called or the test ends.
// path is for the faults that strike writes, and otherwise empty.
func (s Simulator) Inject(kind sim.FaultKind, address, path string, flags ...string) (end func()) {
	s.f.t.Helper()
	fault := []string{string(kind), address, "--path=" + path}
	_, err := s.f.simulatorCommand(slices.Concat([]string{"inject"}, fault, flags)...)
	s.f.Must(err)
	end = sync.OnceFunc(func() {
		if _, err := s.f.simulatorCommand(append([]string{"clear"}, fault...)...); err != nil {
			s.f.t.Error(err)
		}
	})
	s.f.t.Cleanup(end)
	return end
}

// checkTenant confirms from the kernel's side that a pod has its devices open, and that each VF is
// as large as the container was told.
func (c *Cluster) checkTenant(pod string, functions []function) error {
	status, err := c.simulatorStatus()
	if err != nil {
		return err
	}
	held := map[string]int{}
	for _, gpu := range status.GPUs {
		if slices.Contains(gpu.Tenants, pod) {
			held[gpu.Address] = gpu.MemoryMiB
		}
		for _, vf := range gpu.VFs {
			if slices.Contains(vf.Tenants, pod) {
				held[vf.Address] = vf.MemoryMiB
			}
		}
	}
	for _, function := range functions {
		memory, open := held[function.Address]
		switch {
		case function.mode == v1alpha2.ModeMonitor:
		case !open:
			return fmt.Errorf("the simulator does not see %s as a tenant of %s", pod, function.Address)
		case function.mode != v1alpha2.ModeShared && uint64(memory) != function.memoryMiB:
			return fmt.Errorf("%s has %d MiB, not %d", function.Address, memory, function.memoryMiB)
		}
	}
	return nil
}
