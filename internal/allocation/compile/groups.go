package compile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

// usualGroups is how many groups a claim's VFs come in, if the GPUs are large enough.
const usualGroups = 4

// maxFreeGroups is the most groups that are left free of each other. The scheduler tries every
// assignment of them to GPUs, so eight that just fail to fit make it time out.
const maxFreeGroups = 5

// largestStepMiB is 2 MiB, to which the kernel rounds a VF up, on each of two tiles.
const largestStepMiB = 4

// grouping ties a claim's VFs to GPUs.
type grouping struct {
	count, size uint64
	// gpus are those that it is for.
	gpus []v1alpha2.AllocatableGpu
	// suffix and conditions tell its alternatives from those of the claim's other groupings.
	suffix     string
	conditions []string
}

// groupingOf makes groups large enough to leave usualGroups, but no larger than the smallest GPU that
// can have such a VF at all would hold by its size.
func groupingOf(spec v1alpha2.GpuClaimParametersSpec, gpus []v1alpha2.AllocatableGpu) grouping {
	g := grouping{count: spec.Count, size: (spec.Count + usualGroups - 1) / usualGroups, gpus: gpus}
	if g.size == 1 {
		return g
	}
	var settled []uint64
	for _, gpu := range gpus {
		if least := room(gpu, spec, bySize); least > 0 {
			g.size = min(g.size, least)
		}
		if least := room(gpu, spec, bySettings); least > 0 {
			settled = append(settled, least)
		}
	}
	// Smaller groups can pack worse, so settings count only once no GPU holds a group. Then it must fit each.
	if len(settled) > 0 && slices.Max(settled) < g.size {
		g.size = slices.Min(settled)
	}
	return g
}

// wastesRoom reports whether the groups are ordered, and so want a GPU each, although some GPU holds several.
func (g grouping) wastesRoom(spec v1alpha2.GpuClaimParametersSpec) bool {
	return g.isOrdered() && slices.ContainsFunc(g.gpus, func(gpu v1alpha2.AllocatableGpu) bool { return room(gpu, spec, bySettings) >= 2*g.size })
}

// sizeForModel gives up the GPUs with the strictest settings, where their groups would waste the others' room.
func sizeForModel(spec v1alpha2.GpuClaimParametersSpec, gpus []v1alpha2.AllocatableGpu) uint64 {
	g := groupingOf(spec, gpus)
	for g.wastesRoom(spec) {
		g = groupingOf(spec, slices.DeleteFunc(slices.Clone(g.gpus), func(gpu v1alpha2.AllocatableGpu) bool { return room(gpu, spec, bySettings) <= g.size }))
	}
	return g.size
}

// groupingsOf returns one grouping for all GPUs, unless that wastes room. Then each model gets groups of its
// own size, the smallest first.
func groupingsOf(spec v1alpha2.GpuClaimParametersSpec, gpus []v1alpha2.AllocatableGpu) []grouping {
	if common := groupingOf(spec, gpus); !common.wastesRoom(spec) {
		return []grouping{common}
	}
	byModel := map[string][]v1alpha2.AllocatableGpu{}
	for _, gpu := range gpus {
		if room(gpu, spec, bySettings) > 0 {
			byModel[gpu.Model] = append(byModel[gpu.Model], gpu)
		}
	}
	models := map[uint64][]string{}
	for _, model := range slices.Sorted(maps.Keys(byModel)) {
		size := sizeForModel(spec, byModel[model])
		models[size] = append(models[size], model)
	}
	sizes := slices.Sorted(maps.Keys(models))
	for {
		groupings := groupingsByModel(spec, gpus, sizes, models)
		if fitTheAPI(spec, groupings) {
			return groupings
		}
		// The smallest groups take the most GPUs, and so are the least likely to fit a node.
		sizes = sizes[1:]
	}
}

// groupingsByModel gives the largest size to every model that has no other, such as one that joins later.
func groupingsByModel(spec v1alpha2.GpuClaimParametersSpec, gpus []v1alpha2.AllocatableGpu, sizes []uint64, models map[uint64][]string) []grouping {
	var groupings []grouping
	var named []string
	rest := slices.Clone(gpus)
	for _, size := range sizes[:len(sizes)-1] {
		isOfSize := func(gpu v1alpha2.AllocatableGpu) bool { return slices.Contains(models[size], gpu.Model) }
		groupings = append(groupings, grouping{
			count: spec.Count, size: size, suffix: fmt.Sprint("-by", size), conditions: []string{modelIn(models[size])},
			gpus: slices.DeleteFunc(slices.Clone(gpus), func(gpu v1alpha2.AllocatableGpu) bool { return !isOfSize(gpu) }),
		})
		named, rest = append(named, models[size]...), slices.DeleteFunc(rest, isOfSize)
	}
	last := grouping{count: spec.Count, size: sizes[len(sizes)-1], gpus: rest}
	if len(named) > 0 {
		last.conditions = []string{"!(" + modelIn(named) + ")"}
	}
	return append(groupings, last)
}

// fitTheAPI leaves an alternative for the GPU of type any, and constraints for the model, for shares, for gpusLast and for spec.same.
func fitTheAPI(spec v1alpha2.GpuClaimParametersSpec, groupings []grouping) bool {
	otherConstraints := uint64(2 + 7 + len(spec.Same))
	alternatives, ties := 0, uint64(0)
	for _, g := range groupings {
		alternatives += len(vfTiers(spec, g.gpus))
		if g.size > 1 {
			ties += (g.count + g.size - 2) / g.size
		}
	}
	return alternatives < resourceapi.FirstAvailableDeviceRequestMaxSize && ties+otherConstraints <= resourceapi.DeviceConstraintsMaxSize
}

// tellGroups returns what a summary must add about the placements that are given up.
func tellGroups(groupings []grouping) string {
	largest := groupings[len(groupings)-1]
	if largest.count <= usualGroups {
		return ""
	}
	text := "; to keep scheduling quick, a few placements that would fit are refused"
	if len(groupings) > 1 {
		text += ", all devices are of one model"
	}
	if largest.size > 1 {
		text += fmt.Sprintf(", and the VFs come in groups of up to %d, each from one GPU", largest.size)
	}
	return text
}

// vfSize says what a claim's VF takes of an offer, where 0 is no more than an even part, and whether it can.
type vfSize func(v1alpha2.Offer, v1alpha2.GpuClaimParametersSpec) (size sriov.Size, fits bool)

func bySize(offer v1alpha2.Offer, spec v1alpha2.GpuClaimParametersSpec) (sriov.Size, bool) {
	return sriov.Size{MemoryMiB: spec.Memory, Millicores: spec.Millicores}, spec.Memory <= offer.MaxVFMemory
}

// bySettings also heeds equal sizing, and an admin's defaults.
func bySettings(offer v1alpha2.Offer, spec v1alpha2.GpuClaimParametersSpec) (sriov.Size, bool) {
	size, fits := bySize(offer, spec)
	size.MemoryMiB = cmp.Or(size.MemoryMiB, offer.DefaultVFMemory)
	// For a larger VF, timeTiers sets the time, and the memory runs out first.
	if spec.Memory == 0 || 4*spec.Memory < offer.Memory {
		size.Millicores = cmp.Or(size.Millicores, offer.DefaultVFMillicores)
	}
	return size, fits && spec.Millicores <= cmp.Or(offer.MaxVFMillicores, sriov.Millicores)
}

// room returns how many of a claim's VFs an idle GPU holds at least.
func room(gpu v1alpha2.AllocatableGpu, spec v1alpha2.GpuClaimParametersSpec, sizeOn vfSize) (most uint64) {
	for _, offer := range gpu.Offers {
		size, ok := sizeOn(offer, spec)
		if offer.Mode != v1alpha2.ModeVF || !ok {
			continue
		}
		fits := min(offer.VFCount, sriov.Millicores/max(1, size.Millicores))
		if memory := min((size.MemoryMiB+largestStepMiB-1)/largestStepMiB*largestStepMiB, offer.MaxVFMemory); memory > 0 {
			fits = min(fits, offer.Memory/memory)
		}
		most = max(most, fits)
	}
	return most
}

// ties keeps the VFs of each group on one GPU. vfs has the names of each request's alternatives.
func (g grouping) ties(vfs [][]string) (constraints []resourceapi.DeviceConstraint) {
	for group := range slices.Chunk(vfs, int(g.size)) {
		if len(group) > 1 {
			constraints = append(constraints, resourceapi.DeviceConstraint{Requests: slices.Concat(group...), MatchAttribute: qualified(names.AttrParentUID)})
		}
	}
	return constraints
}
