package quota

import (
	"cmp"
	"context"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/utils/ptr"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
)

const (
	// selectorBudget is the CEL cost that one claim may take. Past it, every offer counts as selected.
	selectorBudget = 2 * resourceapi.CELSelectorExpressionMaxCost
	// ceiling keeps the sums of hand-written allocations from overflowing.
	ceiling = 1 << 44
)

// Prices says what claims cost at one moment. It is not for concurrent use.
type Prices struct {
	// Nodes has the offers of each node. Nodes that are alike need be there only once.
	Nodes [][]*resourceapi.Device
	// Class and State return nil for a class or a node that does not exist.
	Class func(name string) *resourceapi.DeviceClass
	State func(node string) *v1alpha2.GpuAllocationState
	CEL   *cel.Cache

	verdicts map[verdict]bool
	spent    uint64
}

type verdict struct {
	expression string
	offer      *resourceapi.Device
}

// Of returns what a claim has, or else the most that it could get.
func (p *Prices) Of(ctx context.Context, claim *resourceapi.ResourceClaim) (total Amounts) {
	if claim.Status.Allocation == nil && claim.DeletionTimestamp == nil {
		return p.Most(ctx, claim.Spec)
	}
	for _, result := range ledger.Results(claim) {
		amounts, known := p.held(result)
		if !known {
			return p.Most(ctx, claim.Spec)
		}
		total = total.plus(amounts)
	}
	return total
}

// held asks the GpuAllocationState about a whole device, since the offers are gone while a kubelet restarts.
func (p *Prices) held(result ledger.Result) (amounts Amounts, known bool) {
	if ptr.Deref(result.AdminAccess, false) || result.Device == names.MonitorOffer {
		return Amounts{}, true
	}
	if used := result.ConsumedCapacity; result.ShareID != nil {
		return Amounts{bounded(used[names.Memory]), bounded(used[names.Millicores]), bounded(used[names.VFs])}, true
	}
	for _, gpu := range cmp.Or(p.State(result.Pool), &v1alpha2.GpuAllocationState{}).Spec.AllocatableDevices {
		for _, offer := range gpu.Offers {
			if offer.Name == result.Device {
				return Amounts{int64(offer.Memory) << 20, int64(offer.Millicores), oneIf(gpu.Type == api.VfDeviceType)}, true
			}
		}
	}
	return Amounts{}, false
}

// Most returns, for each resource, the most that a claim could get of the present offers.
func (p *Prices) Most(ctx context.Context, spec resourceapi.ResourceClaimSpec) (total Amounts) {
	p.spent = 0
	for _, request := range spec.Devices.Requests {
		var most Amounts
		if request.Exactly != nil && ptr.Deref(request.Exactly.AdminAccess, false) {
			continue
		}
		for _, way := range ledger.WaysOf(request) {
			most = most.atLeast(p.mostOf(ctx, way))
		}
		total = total.plus(most)
	}
	return total
}

func (p *Prices) mostOf(ctx context.Context, way resourceapi.DeviceSubRequest) (most Amounts) {
	class := p.Class(way.DeviceClassName)
	if class == nil {
		return most
	}
	all := way.AllocationMode == resourceapi.DeviceAllocationModeAll
	for _, offers := range p.Nodes {
		var sum Amounts
		for _, offer := range offers {
			amounts, fits := draw(offer, way.Capacity)
			if !fits || !all && most.covers(amounts) || !p.selects(ctx, class.Spec.Selectors, offer) || !p.selects(ctx, way.Selectors, offer) {
				continue
			}
			sum = sum.plus(amounts)
			if all {
				amounts = sum
			}
			most = most.atLeast(amounts)
		}
	}
	return most.times(min(max(way.Count, 1), resourceapi.AllocationResultsMaxSize))
}

// selects takes a selector that fails as false: the scheduler allocates nothing to it.
func (p *Prices) selects(ctx context.Context, selectors []resourceapi.DeviceSelector, offer *resourceapi.Device) bool {
	if p.verdicts == nil {
		p.verdicts = map[verdict]bool{}
	}
	for _, selector := range selectors {
		key := verdict{ptr.Deref(selector.CEL, resourceapi.CELDeviceSelector{}).Expression, offer}
		matches, known := p.verdicts[key]
		if !known && p.spent > selectorBudget {
			continue
		}
		if !known {
			matches = p.evaluate(ctx, key)
			p.verdicts[key] = matches
		}
		if !matches {
			return false
		}
	}
	return true
}

func (p *Prices) evaluate(ctx context.Context, v verdict) bool {
	compiled := p.CEL.GetOrCompile(v.expression)
	if compiled.Error != nil {
		return false
	}
	// An evaluation that is cut short must not pass for a mismatch.
	matches, details, _ := compiled.DeviceMatches(context.WithoutCancel(ctx), cel.Device{
		Driver: names.Driver, AllowMultipleAllocations: v.offer.AllowMultipleAllocations, Attributes: v.offer.Attributes, Capacity: v.offer.Capacity,
	})
	if details != nil {
		p.spent += ptr.Deref(details.ActualCost(), 0)
	}
	return matches
}

// draw returns what one allocation of an offer would take, rounded as the scheduler does.
func draw(offer *resourceapi.Device, asked *resourceapi.CapacityRequirements) (amounts Amounts, fits bool) {
	requests := ptr.Deref(asked, resourceapi.CapacityRequirements{}).Requests
	for name, request := range requests {
		if capacity, has := offer.Capacity[name]; !has || request.Cmp(capacity.Value) > 0 {
			return amounts, false
		}
	}
	for r, name := range [resourceCount]resourceapi.QualifiedName{names.Memory, names.Millicores, names.VFs} {
		capacity := offer.Capacity[name]
		switch request, named := requests[name]; {
		case capacity.RequestPolicy == nil:
			amounts[r] = bounded(capacity.Value)
		case !named:
			amounts[r] = bounded(*cmp.Or(capacity.RequestPolicy.Default, &capacity.Value))
		default:
			amounts[r], fits = roundUp(bounded(request), capacity)
			if !fits {
				return amounts, false
			}
		}
	}
	if !ptr.Deref(offer.AllowMultipleAllocations, false) {
		amounts[VFs] = oneIf(ptr.Deref(offer.Attributes[names.AttrType].StringValue, "") == api.VfDeviceType)
	}
	return amounts, true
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

func bounded(quantity resource.Quantity) int64 {
	if quantity.CmpInt64(ceiling) > 0 {
		return ceiling
	}
	return max(0, quantity.Value())
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
