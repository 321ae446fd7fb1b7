package snapshot_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/drm"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/snapshot"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/snapshot/record"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
)

const (
	pf, vf1, vf2 = "0000:03:00.0", "0000:03:00.1", "0000:03:00.2"

	b60 = "gpus: [{preset: arc-pro-b60}]"
)

// rig is a simulated machine that fails the test at the first error.
type rig struct {
	*sim.Kernel
	t       *testing.T
	machine sim.Machine
}

func boot(t *testing.T, file string) rig {
	t.Helper()
	machine, err := sim.ParseMachine([]byte(file))
	assert.NoError(t, err)
	k, err := sim.New(machine, sim.Options{})
	assert.NoError(t, err)
	return rig{k, t, machine}
}

func (r rig) drm() drm.Machine {
	return drm.Machine{Sysfs: r.Sysfs(), Devfs: r.Devfs(), Querier: r, Pinger: r}
}

func (r rig) take() *record.Snapshot {
	r.t.Helper()
	s, err := snapshot.Take(r.drm())
	assert.NoError(r.t, err)
	return s
}

func (r rig) scan() discovery.Inventory {
	r.t.Helper()
	inventory, err := discovery.Scan(r.drm())
	assert.NoError(r.t, err)
	return inventory
}

func (r rig) write(address, file, value string) {
	r.t.Helper()
	assert.NoError(r.t, r.Sysfs().WriteFile(sysfs.Device(address, file), []byte(value)))
}

func (r rig) inject(kind sim.FaultKind, address string) {
	r.t.Helper()
	assert.NoError(r.t, r.Inject(sim.Fault{Kind: kind, Address: address}))
}

func (r rig) rebind(address, driver string) {
	r.t.Helper()
	assert.NoError(r.t, r.drm().Function(address).Rebind(driver, driver))
}

func marshal(t *testing.T, s *record.Snapshot) string {
	t.Helper()
	text, err := s.Marshal()
	assert.NoError(t, err)
	return string(text)
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
