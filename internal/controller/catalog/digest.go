package catalog

import (
	"cmp"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/plan"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
)

// digest is what is kept of a ResourceSlice.
type digest struct {
	metav1.ObjectMeta
	plan.PoolPart
	// steady has the offers without what changes with every claim: their order, the default of a share, and
	// whether they are deferred.
	steady []*resourceapi.Device
}

type devices struct{ plan.Devices }

func (d *devices) digestOf(object any) (any, error) {
	slice, isSlice := object.(*resourceapi.ResourceSlice)
	if !isSlice {
		return object, nil
	}
	kept := &digest{ObjectMeta: metav1.ObjectMeta{Name: slice.Name, ResourceVersion: slice.ResourceVersion}, PoolPart: d.PartOf(slice)}
	for _, offer := range kept.Offers {
		kept.steady = append(kept.steady, d.steady(offer.Device))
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
	return d.Shared(*device)
}
