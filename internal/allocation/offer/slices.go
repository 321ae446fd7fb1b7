package offer

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/resourceslice"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// counterName is that of the only counter in a GPU's counter set.
const counterName = "mode"

// View is what changes while the offers stay the same.
type View struct {
	Taints map[string]v1alpha2.TaintedGpu
	Usage  map[string]Usage
	// Sick has the plugin's own reasons, by UID, whether or not they have reached Taints.
	Sick map[string]map[string]string
	// Unexamined holds the GPUs whose health cannot be seen, because a VM has them.
	Unexamined sets.Set[string]
	// Effects overrides the effects of taints, by reason.
	Effects  map[string]resourceapi.DeviceTaintEffect
	Features Features
	// Limited holds the PCI addresses of the GPUs whose shares get a cgroup limit.
	Limited sets.Set[string]
}

// Slices returns the ResourceSlices of a node's pool.
//
// A change to several slices empties the pool for a moment, so a GPU's offers stay in one slice,
// and use and taints never move them to another.
func (s Set) Slices(view View) []resourceslice.Slice {
	groups := [][]listing{nil}
	var counters []resourceapi.CounterSet
	for index, uid := range s.UIDs() {
		gpu := s[uid]
		// The first slice also has the monitor.
		if len(groups[len(groups)-1])+len(gpu.Offers) >= resourceapi.ResourceSliceMaxDevicesWithAdvancedFeatures {
			groups = append(groups, nil)
		}
		for _, offer := range gpu.Offers {
			groups[len(groups)-1] = append(groups[len(groups)-1], listing{gpu, offer, index})
		}
		if view.Features.Sharing && len(gpu.Offers) > 0 {
			counters = append(counters, resourceapi.CounterSet{Name: names.Device(uid), Counters: oneCounter()})
		}
	}

	var pool []resourceslice.Slice
	ranking := s.Ranking(view.Usage)
	for _, group := range groups {
		order(group, ranking)
		var devices []resourceapi.Device
		for _, l := range group {
			if device, ok := view.device(l); ok {
				devices = append(devices, device)
			}
		}
		pool = append(pool, resourceslice.Slice{Devices: devices})
	}
	if len(s) > 0 {
		pool[0].Devices = append(pool[0].Devices, monitorDevice(view.Features.Sharing))
	}
	for chunk := range slices.Chunk(counters, resourceapi.ResourceSliceMaxCounterSets) {
		pool = append(pool, resourceslice.Slice{SharedCounters: chunk})
	}
	return pool
}

func (v View) device(l listing) (resourceapi.Device, bool) {
	health, _ := v.Health(l.GPU)
	device := resourceapi.Device{Name: l.offer.Name, Attributes: attributes(l, health, v.enforcesMemory(l)), Capacity: capacities(l.offer), Taints: v.taints(l)}
	if l.offer.Mode != v1alpha2.ModeWhole {
		device.AllowMultipleAllocations = new(true)
	}
	if v.Features.Sharing {
		device.ConsumesCounters = []resourceapi.DeviceCounterConsumption{{CounterSet: names.Device(l.UID), Counters: oneCounter()}}
	}
	// Where the API server would strip counters or taints, withdrawing the offer is all that is left.
	publishable := (v.Features.Sharing || l.offer.Mode == v1alpha2.ModeWhole) && (v.Features.Taints || !slices.ContainsFunc(device.Taints, hasEffect))
	if !v.Features.Taints {
		device.Taints = nil
	}
	return device, publishable
}

// enforcesMemory is false without local memory: a budget, or the system's memory, has no bound.
func (v View) enforcesMemory(l listing) bool {
	return l.MemoryKnown && l.MemoryMiB > 0 && (l.offer.Mode != v1alpha2.ModeShared || v.Limited.Has(names.Address(l.UID)))
}

func oneCounter() map[string]resourceapi.Counter {
	return map[string]resourceapi.Counter{counterName: {Value: *resource.NewQuantity(1, resource.DecimalSI)}}
}
