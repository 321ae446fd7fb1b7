package api_test

import (
	"strconv"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
)

var (
	gpu = api.AllocatableGpu{UID: "gpu", Type: "gpu", Memory: 16000, Millicores: 1000, Maxvfs: 31, Model: "0x56c0", Ecc: true}
	vf0 = api.AllocatableGpu{UID: "vf0", Type: "vf", ParentUID: "gpu", Memory: 4000, Millicores: 250}
	vf1 = api.AllocatableGpu{UID: "vf1", Type: "vf", ParentUID: "gpu", Memory: 2000, Millicores: 125, VFIndex: 1}

	share     = api.AllocatedGpu{UID: "gpu", Type: "gpu", Memory: 100, Millicores: 10}
	heldVF    = api.AllocatedGpu{UID: "vf0", Type: "vf", ParentUID: "gpu", Memory: 4000, Millicores: 250}
	plannedVF = api.AllocatedGpu{Type: "vf", ParentUID: "gpu", Memory: 2000, Millicores: 125, VFIndex: 1}
)

type (
	devices  = []api.AllocatableGpu
	holdings = []api.AllocatedGpu
)

func stateOf(listed devices, held holdings) *api.GpuAllocationState {
	state := hold(nil)
	state.Spec = api.GpuAllocationStateSpec{AllocatableDevices: map[string]api.AllocatableGpu{}, AllocatedClaims: api.AllocatedClaims{}}
	for _, device := range listed {
		state.Spec.AllocatableDevices[device.UID] = device
	}
	for i, device := range held {
		state.Spec.AllocatedClaims[strconv.Itoa(i)] = api.AllocatedClaim{Gpus: holdings{device}}
	}
	return state
}

func TestDeviceIsAllocated(t *testing.T) {
	for name, c := range map[string]struct {
		held holdings
		uid  string
		want bool
	}{
		"a share allocates its GPU":          {holdings{heldVF, share}, "gpu", true},
		"a VF does not allocate its parent":  {holdings{heldVF, plannedVF}, "gpu", false},
		"the empty UID matches a planned VF": {holdings{plannedVF}, "", true},
		"the empty UID matches nothing else": {holdings{share, heldVF}, "", false},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, c.want, stateOf(nil, c.held).DeviceIsAllocated(c.uid)) })
	}
}

func TestGpuHasVFs(t *testing.T) {
	for name, c := range map[string]struct {
		listed devices
		held   holdings
		want   bool
	}{
		"a listed VF counts":            {devices{gpu, vf0}, nil, true},
		"a planned VF counts":           {devices{gpu}, holdings{plannedVF}, true},
		"a share does not":              {devices{gpu}, holdings{share}, false},
		"another GPU's VF does not":     {devices{gpu, {UID: "x", Type: "vf", ParentUID: "other"}}, holdings{{Type: "vf", ParentUID: "other"}}, false},
		"an unlisted GPU never has any": {devices{vf0}, holdings{heldVF}, false},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, c.want, stateOf(c.listed, c.held).GpuHasVFs("gpu")) })
	}
}

func TestUpdateAvailableAndConsumed(t *testing.T) {
	used := func(device api.AllocatableGpu, memory, millicores, vfs uint64) api.AllocatableGpu {
		return api.AllocatableGpu{UID: device.UID, ParentUID: device.ParentUID, Type: device.Type, Memory: memory, Millicores: millicores, Maxvfs: vfs}
	}
	byUID := func(list devices) map[string]*api.AllocatableGpu {
		all := map[string]*api.AllocatableGpu{}
		for _, device := range list {
			all[device.UID] = &device
		}
		return all
	}
	divided, idleVFs := devices{gpu, vf0, vf1}, devices{used(gpu, 6000, 375, 2), used(vf0, 0, 0, 0), used(vf1, 0, 0, 0)}
	for name, c := range map[string]struct {
		listed                      devices
		held                        holdings
		taints                      api.TaintedDevices
		wantAvailable, wantConsumed devices
	}{
		"shares add up, and the totals stay": {listed: devices{gpu}, held: holdings{share, share}, wantAvailable: devices{gpu}, wantConsumed: devices{used(gpu, 200, 20, 0)}},
		"VFs replace their parent":           {listed: divided, wantAvailable: devices{vf0, vf1}, wantConsumed: idleVFs},
		"a taint needs no reason":            {listed: devices{gpu}, held: holdings{share}, taints: api.TaintedDevices{"gpu": {}}},
		"a VF's own taint is ignored":        {listed: divided, taints: api.TaintedDevices{"vf0": {}}, wantAvailable: devices{vf0, vf1}, wantConsumed: idleVFs},
		"an orphaned VF empties both maps":   {listed: devices{gpu, {UID: "x", Type: "vf", ParentUID: "other"}}},
		"a held VF is in use and available": {
			listed: devices{gpu, vf0}, held: holdings{heldVF}, wantAvailable: devices{vf0}, wantConsumed: devices{used(gpu, 4000, 250, 1), used(vf0, 4000, 250, 1)},
		},
		"other types are skipped": {
			listed: devices{gpu, {UID: "x", Type: "any"}}, held: holdings{{UID: "gpu", Type: "any", Memory: 1}}, wantAvailable: devices{gpu}, wantConsumed: devices{used(gpu, 0, 0, 0)},
		},
		"a planned VF takes its parent away":         {listed: devices{gpu}, held: holdings{plannedVF}, wantConsumed: devices{used(gpu, 0, 0, 0)}},
		"a planned VF takes the VF of its index":     {listed: divided, held: holdings{plannedVF}, wantAvailable: devices{vf0}, wantConsumed: idleVFs},
		"a held VF of a tainted parent is no crash":  {listed: divided, held: holdings{heldVF}, taints: api.TaintedDevices{"gpu": {}}},
		"a held VF that has been removed is skipped": {listed: devices{gpu}, held: holdings{heldVF}, wantAvailable: devices{gpu}, wantConsumed: devices{used(gpu, 0, 0, 0)}},
	} {
		t.Run(name, func(t *testing.T) {
			state := stateOf(c.listed, c.held)
			state.Spec.TaintedDevices = c.taints
			state.Available["stale"], state.Consumed["stale"] = &api.AllocatableGpu{}, &api.AllocatableGpu{}
			state.UpdateAvailableAndConsumed()
			assert.Equal(t, byUID(c.wantAvailable), state.Available)
			assert.Equal(t, byUID(c.wantConsumed), state.Consumed)
		})
	}
}
