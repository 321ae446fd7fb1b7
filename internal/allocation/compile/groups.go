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
	// undivided is the most GPUs that can answer only without a VF, on a node with one that has VFs.
	undivided uint64
	// coarser has, by model, the VF counts that are never the first choice on an idle GPU.
	coarser map[string][]uint64
}

// groupingOf makes groups large enough to leave maxFreeGroups, but no larger than the smallest GPU that
// can have such a VF at all would hold.
func groupingOf(spec v1alpha2.GpuClaimParametersSpec, ways []way, cluster Cluster) grouping {
	g := grouping{count: spec.Count, size: (spec.Count + maxFreeGroups - 1) / maxFreeGroups}
	// Two requests have too few orders to matter.
	if spec.Count <= 2 {
		return g
	}
	nodes := cluster.GPUs()
	if !picksVFCount(cluster.Class(ways[0].class)) {
		g.coarser = coarserOffers(slices.Concat(nodes...), spec)
	}
	var all, enough []nodeRoom
	for _, gpus := range nodes {
		node := roomOn(gpus, spec, len(ways) > 1)
		if node.least == 0 {
			continue
		}
		if all = append(all, node); node.vfs+node.undivided >= spec.Count {
			enough = append(enough, node)
		}
	}
	// A node that is too small anyway would only make the groups smaller for the others.
	if len(enough) == 0 {
		enough = all
	}
	var most uint64
	for _, node := range enough {
		g.size, most, g.undivided = min(g.size, node.least), max(most, node.most), max(g.undivided, node.undivided)
	}
	g.perGPU = max(1, most/g.size)
	return g
}

// nodeRoom counts what an idle node has for a claim.
type nodeRoom struct {
	// least and most are VFs on one GPU, and vfs on all.
	least, most, vfs uint64
	undivided        uint64
}

func roomOn(gpus []v1alpha2.AllocatableGpu, spec v1alpha2.GpuClaimParametersSpec, takesGPUs bool) (node nodeRoom) {
	for _, gpu := range gpus {
		var most uint64
		for _, offer := range gpu.Offers {
			most = max(most, room(offer, spec, 1))
		}
		node.most, node.vfs = max(node.most, most), node.vfs+most
		// Memory is rounded up to 2 MiB on each of up to two tiles.
		least := room(finest(gpu, spec), spec, 4)
		if least == 0 && takesGPUs && len(gpu.Offers) > 0 && gpu.Memory >= spec.Memory {
			node.undivided++
		}
		if least = cmp.Or(least, most); least > 0 {
			node.least = min(cmp.Or(node.least, least), least)
		}
	}
	return node
}

// room returns how many of a claim's VFs an idle offer holds at most, if their memory is rounded up to a step.
func room(offer v1alpha2.Offer, spec v1alpha2.GpuClaimParametersSpec, stepMiB uint64) uint64 {
	if offer.Mode != v1alpha2.ModeVF || spec.Memory > offer.MaxVFMemory {
		return 0
	}
	// From a quarter of the memory on, timeTiers sets the time, and the memory runs out first.
	if 4*spec.Memory < max(offer.Memory, 1) {
		spec.Millicores = cmp.Or(spec.Millicores, offer.DefaultVFMillicores)
	}
	fits := min(offer.VFCount, sriov.Millicores/max(1, spec.Millicores))
	if memory := cmp.Or((spec.Memory+stepMiB-1)/stepMiB*stepMiB, offer.DefaultVFMemory); memory > 0 && offer.MaxVFMemory > 0 {
		fits = min(fits, offer.Memory/min(memory, offer.MaxVFMemory))
	}
	return fits
}

// finest returns the offer with the most VFs that is sure to have one for a claim, or the zero value.
func finest(gpu v1alpha2.AllocatableGpu, spec v1alpha2.GpuClaimParametersSpec) (best v1alpha2.Offer) {
	for _, offer := range gpu.Offers {
		// The ledger does not name the sizing. Equal VFs add up to no more than their offer.
		mayBeEqual := offer.MaxVFMemory*offer.VFCount <= offer.Memory
		if fits := room(offer, spec, 1); fits > 0 && offer.VFCount > best.VFCount && (!mayBeEqual || fits == offer.VFCount) {
			best = offer
		}
	}
	return best
}

// coarserOffers leaves a count out if any GPU of the model needs it. A small claim goes without only
// the offers of one VF, which never have room left, so it loses nothing.
func coarserOffers(gpus []v1alpha2.AllocatableGpu, spec v1alpha2.GpuClaimParametersSpec) map[string][]uint64 {
	type kind struct {
		model string
		count uint64
	}
	needed := map[kind]bool{}
	for _, gpu := range gpus {
		best := finest(gpu, spec)
		for _, offer := range gpu.Offers {
			if k := (kind{gpu.Model, offer.VFCount}); offer.Mode == v1alpha2.ModeVF {
				needed[k] = needed[k] || offer.VFCount >= best.VFCount
			}
		}
	}
	coarser := map[string][]uint64{}
	for k, isNeeded := range needed {
		if !isNeeded && (k.count == 1 || spec.Count > maxFreeGroups) {
			coarser[k.model] = append(coarser[k.model], k.count)
		}
	}
	return coarser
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
