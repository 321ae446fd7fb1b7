package compile

import (
	"cmp"
	"slices"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

// maxFreeGroups is the most groups of VFs that are left free of each other. The scheduler tries every
// assignment of them to GPUs, so eight that just fail to fit make it time out.
const maxFreeGroups = 4

// largestStepMiB is 2 MiB, to which the kernel rounds a VF up, on each of two tiles.
const largestStepMiB = 4

// grouping ties a claim's VFs to GPUs.
type grouping struct {
	count, size uint64
	// perGPU is the most groups that any GPU can hold.
	perGPU uint64
}

// groupingOf makes groups large enough to leave maxFreeGroups, but no larger than the smallest GPU that
// can have such a VF at all would hold by its size.
func groupingOf(spec v1alpha2.GpuClaimParametersSpec, gpus []v1alpha2.AllocatableGpu) grouping {
	g := grouping{count: spec.Count, size: (spec.Count + maxFreeGroups - 1) / maxFreeGroups}
	if g.size == 1 {
		return g
	}
	var most uint64
	var settled []uint64
	for _, gpu := range gpus {
		if least := room(gpu, spec, largestStepMiB, bySize); least > 0 {
			g.size = min(g.size, least)
		}
		if least := room(gpu, spec, largestStepMiB, bySettings); least > 0 {
			settled = append(settled, least)
		}
		most = max(most, room(gpu, spec, 1, bySize))
	}
	// Smaller groups can pack worse, so settings count only once no GPU holds a group. Then it must fit each.
	if len(settled) > 0 && slices.Max(settled) < g.size {
		g.size = slices.Min(settled)
	}
	g.perGPU = max(1, most/g.size)
	return g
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

// room returns how many of a claim's VFs an idle GPU holds, if their memory is rounded up to a step.
func room(gpu v1alpha2.AllocatableGpu, spec v1alpha2.GpuClaimParametersSpec, stepMiB uint64, sizeOn vfSize) (most uint64) {
	for _, offer := range gpu.Offers {
		size, ok := sizeOn(offer, spec)
		if offer.Mode != v1alpha2.ModeVF || !ok {
			continue
		}
		fits := min(offer.VFCount, sriov.Millicores/max(1, size.Millicores))
		if memory := min((size.MemoryMiB+stepMiB-1)/stepMiB*stepMiB, offer.MaxVFMemory); memory > 0 {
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
