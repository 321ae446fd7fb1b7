package catalog

import (
	"cmp"
	"slices"
	"sync"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/plan"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
)

// digest is what is kept of a ResourceSlice.
type digest struct {
	metav1.ObjectMeta
	pool     resourceapi.ResourcePool
	offers   []plan.Offer
	counters []resourceapi.CounterSet
	// steady has the offers without what changes with every claim: their order, the default of a share, and
	// whether they are deferred.
	steady []*resourceapi.Device
}

// devices keeps each device once, without its taints. The nodes of a fleet have the same few.
type devices struct{ byEncoding sync.Map }

func (d *devices) shared(device resourceapi.Device) *resourceapi.Device {
	device.Taints = nil
	encoded, _ := device.Marshal() // API types always encode.
	kept, _ := d.byEncoding.LoadOrStore(string(encoded), &device)
	return kept.(*resourceapi.Device)
}

func (d *devices) digestOf(object any) (any, error) {
	slice, isSlice := object.(*resourceapi.ResourceSlice)
	if !isSlice {
		return object, nil
	}
	kept := &digest{ObjectMeta: metav1.ObjectMeta{Name: slice.Name, ResourceVersion: slice.ResourceVersion}, pool: slice.Spec.Pool, counters: slice.Spec.SharedCounters}
	for _, published := range slice.Spec.Devices {
		device := d.shared(published)
		kept.offers = append(kept.offers, plan.Offer{Device: device, Taints: published.Taints})
		kept.steady = append(kept.steady, d.steady(device))
	}
	slices.SortFunc(kept.steady, func(a, b *resourceapi.Device) int { return cmp.Compare(a.Name, b.Name) })
	return kept, nil
}

func (d *devices) steady(device *resourceapi.Device) *resourceapi.Device {
	// A default that never fits comes and goes with what is booked.
	memory := device.Capacity[names.Memory]
	fullyBooked := memory.RequestPolicy != nil && memory.RequestPolicy.ValidRange != nil && memory.RequestPolicy.Default.Cmp(memory.Value) > 0
	deferred := ptr.Deref(device.Attributes[names.AttrDeferred].BoolValue, false)
	if !fullyBooked && !deferred {
		return device
	}
	device = device.DeepCopy()
	if policy := device.Capacity[names.Memory].RequestPolicy; fullyBooked {
		policy.Default, policy.ValidRange.Max = new(names.MiB(0)), &memory.Value
	}
	if deferred {
		*device.Attributes[names.AttrDeferred].BoolValue = false
	}
	return d.shared(*device)
}
