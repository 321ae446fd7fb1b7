package compile

import (
	"fmt"
	"slices"
	"strings"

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
		if offer.Mode != v1alpha2.ModeVF || spec.Memory > offer.MaxVFMemory {
			continue
		}
		fits := min(offer.VFCount, sriov.Millicores/max(1, spec.Millicores))
		if memory := (spec.Memory + stepMiB - 1) / stepMiB * stepMiB; memory > 0 {
			fits = min(fits, offer.Memory/min(memory, offer.MaxVFMemory))
		}
		most = max(most, fits)
	}
	return most
}

// order keeps one request off a node's first GPUs, where there are too many groups to leave free. Full
// groups are alike, so whatever fits also does with the earlier groups on the later GPUs. That spares
// the scheduler nearly all other orders.
func (g grouping) order(request uint64) []resourceapi.DeviceSelector {
	full, group := g.count/g.size, request/g.size
	if g.count <= maxFreeGroups*g.size || group+g.perGPU >= full {
		return nil
	}
	return selectors(fmt.Sprint(indexFrom(), (full-1-group)/g.perGPU))
}

func indexFrom() string { return attribute(names.AttrIndex) + " >= " }

// WithoutOrder returns a request's alternatives as they would be if it were its claim's only one.
func WithoutOrder(ways []resourceapi.DeviceSubRequest) []resourceapi.DeviceSubRequest {
	ways = slices.Clone(ways)
	for i := range ways {
		ways[i].Selectors = slices.DeleteFunc(slices.Clone(ways[i].Selectors), func(selector resourceapi.DeviceSelector) bool {
			return selector.CEL != nil && strings.HasPrefix(selector.CEL.Expression, isOurs+" && "+indexFrom())
		})
	}
	return ways
}
