package sriov_test

import (
	"io"
	"testing"

	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

// rig is a host with one GPU.
type rig struct {
	*simtest.Machine
	t       *testing.T
	host    *sriov.Host
	address string
	gpu     sriov.GPU
	restore sriov.Settings
	// intercept, if set, sees each write first, and can fail it.
	intercept func() error
}

type intercepted struct {
	sim.Sysfs
	rig *rig
}

func (i intercepted) WriteFile(name string, data []byte) error {
	if i.rig.intercept != nil {
		if err := i.rig.intercept(); err != nil {
			return err
		}
	}
	return i.Sysfs.WriteFile(name, data)
}

func newRig(t *testing.T, gpu sim.GPU) *rig {
	t.Helper()
	return newRigOn(t, sim.Machine{GPUs: []sim.GPU{gpu}})
}

func newRigOn(t *testing.T, machine sim.Machine) *rig {
	t.Helper()
	r := &rig{Machine: simtest.BootMachine(t, machine), t: t}
	r.host = sriov.NewHost(intercepted{r.Sysfs(), r}, r.Devfs(), r.Kernel, clock.RealClock{})
	status := r.Status().GPUs[0]
	support, err := r.host.Support(status.Address)
	assert.NoError(t, err)
	r.address, r.gpu = status.Address, sriov.GPU{DeviceID: uint16(status.DeviceID), MemoryMiB: uint64(status.MemoryMiB), Support: support}
	if support.Interface != "" {
		pf, err := r.host.Observe(r.address)
		assert.NoError(t, err)
		r.restore = pf.Settings
	}
	return r
}

func (r *rig) ensure(layout sriov.Layout) error {
	layout.Restore = r.restore
	return r.host.Ensure(r.t.Context(), r.address, layout)
}

// fourth returns a layout of four VFs in which one is provisioned, at the default size.
func (r *rig) fourth(index int, held ...int) sriov.Layout {
	r.t.Helper()
	partition, err := r.gpu.Partition(4, sriov.Equal)
	assert.NoError(r.t, err)
	size := sriov.Size{MemoryMiB: partition.MemoryMiB.Default, Millicores: partition.Millicores.Default}
	return sriov.Layout{Count: 4, Held: held, Provision: map[int]sriov.Size{index: size}}
}

// use opens a VF, which has the simulator check that it is fit for a new tenant.
func (r *rig) use(index int, tenant string) io.Closer {
	r.t.Helper()
	nodes := r.VF(r.address, index).Nodes
	if len(nodes) == 0 {
		r.t.Fatalf("VF %d has no nodes", index)
	}
	file, err := r.Open(nodes[0], tenant)
	assert.NoError(r.t, err)
	return file
}

func (r *rig) tearDown() {
	r.t.Helper()
	assert.NoError(r.t, r.ensure(sriov.Layout{}))
	r.WantClean()
}
