package plan

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/go-logr/logr"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
)

// searchLimit is how long the search for one pod's node, or for its victims, may take. Other pods wait meanwhile.
const searchLimit = 2 * time.Second

// hasRoom takes the offer's own index.
func (o *offer) hasRoom(index int, uses []use, taken amounts) bool {
	u := &uses[o.gpu]
	return !u.blocked && (u.allocations == 0 || u.offer == index && o.divided && o.total.covers(u.taken.plus(1, taken)))
}

// hasRoom returns what a way would take of an offer, or nil.
func (w *way) hasRoom(o *offer, index int, uses []use) *amounts {
	taken := w.draws[o.index]
	if taken == nil || !o.hasRoom(index, uses, *taken) {
		return nil
	}
	for _, taint := range o.taints {
		if !tolerates(w.tolerations, taint) {
			return nil
		}
	}
	return taken
}

func tolerates(tolerations []resourceapi.DeviceToleration, taint resourceapi.DeviceTaint) bool {
	return slices.ContainsFunc(tolerations, func(t resourceapi.DeviceToleration) bool { return resourceclaim.ToleratesTaint(t, taint) })
}

// firstFit returns the devices that the scheduler would try first for a request, or nil.
func (h *hardware) firstFit(r request, uses []use) []device {
	for i := range r.ways {
		var devices []device
		for j := range h.offers {
			o := &h.offers[j]
			taken := r.ways[i].hasRoom(o, j, uses)
			if taken == nil || slices.ContainsFunc(devices, func(d device) bool { return h.offers[d.offer].gpu == o.gpu }) {
				continue
			}
			d := h.newDevice(o.Name, j, o.kind, *taken)
			d.claim = r.claim
			if devices = append(devices, d); len(devices) == r.ways[i].count {
				return devices
			}
		}
	}
	return nil
}

// estimate is a thousand times as quick as the allocator, since it never backtracks and knows no constraints.
// If it is not possible, the allocator would refuse too. If it is possible with no devices, only that can tell.
func (h *hardware) estimate(d *demand, l load) (devices []device, possible bool) {
	if !l.free.covers(d.resources) {
		return nil, false
	}
	if len(d.requests) == 1 {
		devices = h.firstFit(d.requests[0], l.uses)
		return devices, devices != nil
	}
	after := l.clone()
	for _, r := range d.requests {
		found := h.firstFit(r, after.uses)
		if found == nil {
			return nil, !slices.ContainsFunc(d.requests, func(r request) bool { return h.firstFit(r, l.uses) == nil })
		}
		after.take(h, 1, found...)
		devices = append(devices, found...)
	}
	return devices, true
}

// allocate returns the devices that Kubernetes' own allocator finds, or nil. Where that cannot be asked, or
// once ctx has ended, it returns the estimate, and is not sure.
func (p *Planner) allocate(ctx context.Context, h *hardware, d *demand, l load) (devices []device, sure bool) {
	estimate, possible := h.estimate(d, l)
	if !possible {
		return nil, true
	} else if d.foreign || d.costly || ctx.Err() != nil {
		return estimate, false
	}
	claims := make([]*resourceapi.ResourceClaim, len(d.claims))
	for i, claim := range d.claims {
		claims[i] = &resourceapi.ResourceClaim{Spec: resourceapi.ResourceClaimSpec{Devices: claim}}
	}
	// The allocator logs through its context.
	ctx = klog.NewContext(ctx, logr.Discard())
	features := structured.Features{AdminAccess: true, ConsumableCapacity: true, DeviceTaints: true, PartitionableDevices: true, PrioritizedList: true}
	allocator, err := structured.NewAllocator(ctx, features, h.allocatedState(l), p.classes, h.slices(l), p.cel)
	if err != nil {
		return nil, true
	}
	allocations, _ := allocator.Allocate(ctx, h.object, claims)
	if allocations == nil && ctx.Err() != nil {
		return estimate, false
	}
	for i, allocation := range allocations {
		for _, result := range allocation.Devices.Results {
			if found := h.deviceOf(result); found.offer >= 0 && !ptr.Deref(result.AdminAccess, false) {
				found.claim = i
				devices = append(devices, found)
			}
		}
	}
	return devices, true
}

// surely returns only devices that the scheduler would find too.
func (p *Planner) surely(ctx context.Context, h *hardware, d *demand, l load) []device {
	if devices, sure := p.allocate(ctx, h, d, l); sure || d.simple {
		return devices
	}
	return nil
}

func withSearchLimit(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), searchLimit)
}

func (h *hardware) slices(l load) []*resourceapi.ResourceSlice {
	spec := resourceapi.ResourceSliceSpec{Driver: names.Driver, NodeName: &h.name, Pool: resourceapi.ResourcePool{Name: h.name, ResourceSliceCount: 2}}
	offers, counters := spec, spec
	counters.SharedCounters = h.pool.Counters
	for _, o := range h.offers {
		published := *o.Device
		published.Taints = o.taints
		if o.gpu < 0 || !l.uses[o.gpu].blocked {
			offers.Devices = append(offers.Devices, published)
		}
	}
	return []*resourceapi.ResourceSlice{{ObjectMeta: metav1.ObjectMeta{Name: "offers"}, Spec: offers}, {ObjectMeta: metav1.ObjectMeta{Name: "counters"}, Spec: counters}}
}

// allocatedState has all shares of an offer as one.
func (h *hardware) allocatedState(l load) structured.AllocatedState {
	state := structured.AllocatedState{
		AllocatedDevices: sets.New[structured.DeviceID](), AllocatedSharedDeviceIDs: sets.New[structured.SharedDeviceID](),
		AggregatedCapacity: structured.NewConsumedCapacityCollection(),
	}
	for _, u := range l.uses {
		if u.allocations == 0 {
			continue
		}
		o := h.offers[u.offer]
		id := structured.MakeDeviceID(names.Driver, h.name, o.Name)
		if !o.divided {
			state.AllocatedDevices.Insert(id)
			continue
		}
		consumed := map[resourceapi.QualifiedName]resource.Quantity{}
		for i, name := range capacityNames() {
			if _, has := o.Capacity[name]; has {
				consumed[name] = *resource.NewQuantity(u.taken[i], resource.DecimalSI)
			}
		}
		state.AllocatedSharedDeviceIDs.Insert(structured.MakeSharedDeviceID(id, new(types.UID("all"))))
		state.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(id, consumed))
	}
	return state
}

// classes implements structured.DeviceClassLister.
type classes map[string]*resourceapi.DeviceClass

func (c classes) List() ([]*resourceapi.DeviceClass, error) {
	return slices.Collect(maps.Values(c)), nil
}

func (c classes) Get(name string) (*resourceapi.DeviceClass, error) {
	if c[name] == nil {
		return nil, fmt.Errorf("there is no DeviceClass %s", name)
	}
	return c[name], nil
}
