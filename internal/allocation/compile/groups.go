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

// grouping ties a claim's VFs to GPUs.
type grouping struct {
	count, size uint64
	// perGPU is the most groups that any GPU can hold.
	perGPU uint64
}

// groupingOf makes groups large enough to leave maxFreeGroups, but no larger than the smallest GPU that
// can have such a VF at all would hold.
func groupingOf(spec v1alpha2.GpuClaimParametersSpec, cluster Cluster) grouping {
	g := grouping{count: spec.Count, size: (spec.Count + maxFreeGroups - 1) / maxFreeGroups}
	if g.size == 1 {
		return g
	}
	var most uint64
	for _, gpu := range cluster.GPUs() {
		// Memory is rounded up to 2 MiB on each of up to two tiles.
		if least := room(gpu, spec, 4); least > 0 {
			g.size = min(g.size, least)
		}
		most = max(most, room(gpu, spec, 1))
	}
	g.perGPU = max(1, most/g.size)
	return g
}

// room returns how many of a claim's VFs an idle GPU holds, if their memory is rounded up to a step.
func room(gpu v1alpha2.AllocatableGpu, spec v1alpha2.GpuClaimParametersSpec, stepMiB uint64) (most uint64) {
	for _, offer := range gpu.Offers {
		if offer.Mode != v1alpha2.ModeVF || spec.Memory > offer.MaxVFMemory || spec.Millicores > cmp.Or(offer.MaxVFMillicores, sriov.Millicores) {
			continue
		}
		millicores := spec.Millicores
		// From a quarter of the memory on, timeTiers sets the time, and the memory runs out first.
		if 4*spec.Memory < max(offer.Memory, 1) {
			millicores = cmp.Or(millicores, offer.DefaultVFMillicores)
		}
		fits := min(offer.VFCount, sriov.Millicores/max(1, millicores))
		if memory := cmp.Or((spec.Memory+stepMiB-1)/stepMiB*stepMiB, offer.DefaultVFMemory); memory > 0 && offer.MaxVFMemory > 0 {
			fits = min(fits, offer.Memory/min(memory, offer.MaxVFMemory))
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
