package compile

import (
	"fmt"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

// smallestPoolMiB is less than any GPU has for its VFs.
const smallestPoolMiB = 4096

// tier is a subrequest for the offers that meet some conditions.
type tier struct {
	name       string
	conditions []string
	millicores uint64
}

// timeDivisor returns 2 for a VF that takes half of a GPU's memory, 4 for one that takes a quarter, and else 0.
func timeDivisor(memory, pool uint64) uint64 {
	for _, divisor := range []uint64{2, 4} {
		if memory*divisor >= pool && memory*divisor > smallestPoolMiB {
			return divisor
		}
	}
	return 0
}

// vfTiers returns the subrequests for a VF on some GPUs.
func vfTiers(spec v1alpha2.GpuClaimParametersSpec, gpus []v1alpha2.AllocatableGpu) []tier {
	switch {
	case spec.Millicores > 0:
		return []tier{{name: string(v1alpha2.ModeVF), millicores: spec.Millicores}}
	case spec.Count > usualGroups:
		// A tie has no room for the names of more alternatives.
		return timeTiers(spec.Memory, gpus)
	}
	return deferredLast(timeTiers(spec.Memory, gpus))
}

// timeTiers gives a VF that is sized by memory alone a matching part of the time: half if it takes
// half of the GPU's memory, and a quarter if it takes a quarter. The offer's default, 1/N, would be a
// surprise there. Each offer meets one tier, so the tiers add nothing to the search.
func timeTiers(memory uint64, gpus []v1alpha2.AllocatableGpu) []tier {
	divisors := sets.New[uint64]()
	for _, gpu := range gpus {
		for _, offer := range gpu.Offers {
			switch {
			case offer.Mode == v1alpha2.ModeVF && memory <= offer.MaxVFMemory:
				divisors.Insert(timeDivisor(memory, offer.Memory))
			case offer.Mode == v1alpha2.ModeWhole && gpu.Type == api.VfDeviceType && memory <= offer.Memory:
				divisors.Insert(0)
			}
		}
	}
	// From the smallest GPUs to the largest, as a node orders its idle ones.
	met := slices.DeleteFunc([]uint64{2, 4, 0}, func(divisor uint64) bool { return !divisors.Has(divisor) })
	if len(met) == 0 {
		met = []uint64{0}
	}
	onDemand := fmt.Sprintf("%s == %q", attribute(names.AttrMode), v1alpha2.ModeVF)
	tiers := make([]tier, len(met))
	for i, divisor := range met {
		t := tier{name: string(v1alpha2.ModeVF)}
		if divisor > 0 {
			t.millicores = sriov.Millicores / divisor
		}
		if divisor > 0 && len(met) > 1 {
			t.name, t.conditions = map[uint64]string{2: "vf-half", 4: "vf-quarter"}[divisor], []string{onDemand}
		}
		if i < len(met)-1 {
			t.conditions = append(t.conditions, memoryIs("<=", memory*divisor))
		}
		if i > 0 && divisor > 0 {
			t.conditions = append(t.conditions, memoryIs(">", memory*met[i-1]))
		} else if i > 0 {
			t.conditions = []string{anyOf([]string{"!(" + onDemand + ")", memoryIs(">", memory*met[i-1])})}
		}
		tiers[i] = t
	}
	return tiers
}

// deferredLast moves the deferred GPUs of each tier behind the last tier. Otherwise a claim would open an
// idle GPU of an early tier, although it fits a larger GPU that is in use.
func deferredLast(tiers []tier) []tier {
	// The plugin of an earlier release publishes no such attribute.
	deferred := fmt.Sprintf("(has(%[1]s) && %[1]s)", attribute(names.AttrDeferred))
	all := slices.Clone(tiers)
	for i, t := range tiers[:len(tiers)-1] {
		all[i].conditions = slices.Concat(t.conditions, []string{"!" + deferred})
		all = append(all, tier{t.name + "-deferred", slices.Concat([]string{deferred}, t.conditions), t.millicores})
	}
	return all
}

// separateRequests makes a request for each device, because one request takes at most one VF of an offer.
// There are no groupings unless the first way is a VF.
func (s surroundings) separateRequests(spec v1alpha2.GpuClaimParametersSpec, ways []way, groupings []grouping) resourceapi.DeviceClaim {
	claim := resourceapi.DeviceClaim{Requests: make([]resourceapi.DeviceRequest, spec.Count), Constraints: Same(spec.Same).constraints()}
	for i := range claim.Requests {
		claim.Requests[i].Name = requestName
		if spec.Count > 1 {
			claim.Requests[i].Name = fmt.Sprintf("%s-%d", requestName, i)
		}
	}
	last := ways[len(ways)-1]
	// add gives a request more alternatives, and returns the names by which constraints know them.
	add := func(i uint64, subs []resourceapi.DeviceSubRequest, shortcuts []resourceapi.DeviceSelector) (added []string) {
		request := &claim.Requests[i]
		for _, sub := range subs {
			sub = *sub.DeepCopy()
			sub.Selectors = slices.Concat(shortcuts, sub.Selectors)
			if len(subs) == 1 && len(ways) == 1 && len(groupings) <= 1 {
				request.Exactly = exactly(sub)
				return []string{request.Name}
			}
			request.FirstAvailable, added = append(request.FirstAvailable, sub), append(added, request.Name+"/"+sub.Name)
		}
		return added
	}

	vfs := make([][]string, spec.Count)
	for _, g := range groupings {
		subs, notSpare := s.alternatives(spec, ways[0], g), notSpare(spec, ways[0], g.gpus)
		tied := make([][]string, spec.Count)
		for i := range spec.Count {
			tied[i] = add(i, subs, g.vfShortcuts(i, len(ways) > 1, notSpare))
			vfs[i] = append(vfs[i], tied[i]...)
		}
		claim.Constraints = append(claim.Constraints, g.ties(tied)...)
	}
	if len(groupings) > 1 {
		// Otherwise the scheduler would try every blend of the groupings.
		claim.Constraints = append(claim.Constraints, resourceapi.DeviceConstraint{MatchAttribute: qualified(names.AttrPCIID)})
	}
	if last.mode == v1alpha2.ModeVF {
		return claim
	}

	var gpus []string
	subs := s.alternatives(spec, last, grouping{})
	for i := range spec.Count {
		gpus = append(gpus, add(i, subs, gpuShortcut(i, spec.Count))...)
	}
	if len(groupings) == 0 {
		return claim
	}
	// Two shares of one GPU would be one device.
	if len(gpus) > 1 && last.mode == v1alpha2.ModeShared {
		claim.Constraints = append(claim.Constraints, resourceapi.DeviceConstraint{Requests: gpus, DistinctAttribute: qualified(names.AttrUID)})
	}
	// The API's limit cuts those of the first requests, whose GPU would need an index that hardly a node has.
	order := groupings[0].gpusLast(vfs, gpus)
	claim.Constraints = append(claim.Constraints, order[max(0, len(claim.Constraints)+len(order)-resourceapi.DeviceConstraintsMaxSize):]...)
	return claim
}

func qualified(attribute string) *resourceapi.FullyQualifiedName {
	return new(resourceapi.FullyQualifiedName(names.Driver + "/" + attribute))
}
