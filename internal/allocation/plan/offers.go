package plan

import (
	"cmp"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
)

// Pool is what a node's ResourceSlices have.
type Pool struct {
	// Offers are in the order in which the scheduler tries them.
	Offers   []Offer
	Counters []resourceapi.CounterSet
	// Incomplete is true while the plugin rewrites its slices.
	Incomplete bool
}

// Offer is a published device. Offers that differ only in their taints share one Device, across nodes too.
type Offer struct {
	Device *resourceapi.Device
	Taints []resourceapi.DeviceTaint
}

// The indexes of amounts.
const (
	memory = iota
	millicores
	vfs
	shares
)

// amounts has one for each capacity that an offer can have. Memory is in bytes.
type amounts [shares + 1]int64

func capacityNames() [len(amounts{})]resourceapi.QualifiedName {
	return [...]resourceapi.QualifiedName{names.Memory, names.Millicores, names.VFs, names.Shares}
}

func (a amounts) plus(factor int64, b amounts) amounts {
	for i := range a {
		a[i] += factor * b[i]
	}
	return a
}

func (a amounts) covers(b amounts) bool {
	return a[memory] >= b[memory] && a[millicores] >= b[millicores] && a[vfs] >= b[vfs] && a[shares] >= b[shares]
}

// ceiling keeps the sums of hand-written allocations from overflowing.
const ceiling = 1 << 44

func bounded(quantity resource.Quantity) int64 {
	if quantity.CmpInt64(ceiling) > 0 {
		return ceiling
	}
	return max(0, quantity.Value())
}

// kind is what all offers with one Device have in common.
type kind struct {
	*resourceapi.Device
	// index is its place among the cluster's kinds.
	index int
	// gpu is the UID of what it offers, and parent that of the physical GPU.
	gpu, parent string
	total       amounts
	// divided offers serve several claims. Those for admin access and the monitor hold nothing.
	divided, isVF, holdsNothing bool
	// unknown is true if neither the slices nor the GpuAllocationState have it.
	unknown bool
}

func newKind(device *resourceapi.Device, index int) *kind {
	text := func(name resourceapi.QualifiedName) string { return ptr.Deref(device.Attributes[name].StringValue, "") }
	k := &kind{
		Device: device, index: index, gpu: cmp.Or(text(names.AttrUID), device.Name), divided: ptr.Deref(device.AllowMultipleAllocations, false),
		isVF: text(names.AttrType) == api.VfDeviceType, holdsNothing: device.Name == names.MonitorOffer || names.IsAdminOffer(device.Name),
	}
	k.parent = cmp.Or(text(names.AttrParentUID), k.gpu)
	for i, name := range capacityNames() {
		k.total[i] = bounded(device.Capacity[name].Value)
	}
	return k
}

// listedKind describes an offer from a GpuAllocationState, since the slices are gone while a kubelet restarts.
func listedKind(state *v1alpha2.GpuAllocationState, name string) *kind {
	for uid, gpu := range state.Spec.AllocatableDevices {
		for _, offer := range gpu.Offers {
			if offer.Name == name {
				return &kind{
					parent: cmp.Or(gpu.ParentUID, uid), total: amounts{memory: int64(offer.Memory) << 20, millicores: int64(offer.Millicores)},
					divided: offer.Mode != v1alpha2.ModeWhole, isVF: offer.Mode == v1alpha2.ModeVF || gpu.Type == api.VfDeviceType,
				}
			}
		}
	}
	return &kind{parent: name, unknown: true}
}

// draw returns what one allocation would take, rounded as the scheduler does.
func (k *kind) draw(asked *resourceapi.CapacityRequirements) (taken amounts, fits bool) {
	requests := ptr.Deref(asked, resourceapi.CapacityRequirements{}).Requests
	for name, request := range requests {
		if capacity, has := k.Capacity[name]; !has || request.Cmp(capacity.Value) > 0 {
			return taken, false
		}
	}
	for i, name := range capacityNames() {
		capacity := k.Capacity[name]
		switch request, named := requests[name]; {
		case capacity.RequestPolicy == nil:
			taken[i] = k.total[i]
		case !named:
			taken[i] = bounded(*cmp.Or(capacity.RequestPolicy.Default, &capacity.Value))
		default:
			if taken[i], fits = roundUp(bounded(request), capacity); !fits {
				return taken, false
			}
		}
	}
	return taken, k.total.covers(taken)
}

func roundUp(request int64, capacity resourceapi.DeviceCapacity) (amount int64, valid bool) {
	if r := capacity.RequestPolicy.ValidRange; r != nil {
		least, step := r.Min.Value(), max(1, bounded(ptr.Deref(r.Step, resource.Quantity{})))
		amount = least + (max(request, least)-least+step-1)/step*step
		return amount, amount <= cmp.Or(r.Max, &capacity.Value).Value()
	}
	for _, value := range capacity.RequestPolicy.ValidValues {
		if request <= value.Value() {
			return value.Value(), true
		}
	}
	return request, len(capacity.RequestPolicy.ValidValues) == 0
}
