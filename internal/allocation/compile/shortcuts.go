package compile

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// A claim's requests are alike, which the scheduler does not see: before it refuses a node, it tries
// every order of the same devices. The shortcuts here leave it few of those orders.

// maxCoarserOffers keeps a selector short, whatever the nodes have written.
const maxCoarserOffers = 32

// shortcut returns the selector that narrows one way of a request.
func (g grouping) shortcut(request uint64, w way) []resourceapi.DeviceSelector {
	// The GPUs come last and from the highest index down, so each leaves room for those after it.
	index, exclusions := g.count-1-request, []string(nil)
	if w.mode == v1alpha2.ModeVF {
		index, exclusions = g.leastIndex(request), g.notCoarser()
	}
	if index == 0 && len(exclusions) == 0 {
		return nil
	}
	return selectors(append([]string{fmt.Sprint(indexFrom(), index)}, exclusions...)...)
}

// leastIndex keeps a VF off a node's first GPUs, where there are too many groups to leave free. Full
// groups are alike, so whatever fits also does with the earlier groups on the later GPUs.
func (g grouping) leastIndex(request uint64) uint64 {
	full, group := (g.count-min(g.count, g.undivided))/g.size, request/g.size
	if g.count <= maxFreeGroups*g.size || group >= full {
		return 0
	}
	return (full - 1 - group) / g.perGPU
}

// notCoarser spares the scheduler trying each idle GPU with each of its numbers of VFs. The price is the
// room that is left on a GPU which has fewer VFs already.
func (g grouping) notCoarser() (conditions []string) {
	for _, model := range slices.Sorted(maps.Keys(g.coarser)) {
		var id discovery.DeviceID
		if id.UnmarshalText([]byte(model)) != nil {
			continue
		}
		for _, count := range slices.Sorted(slices.Values(g.coarser[model])) {
			conditions = append(conditions, fmt.Sprintf("(%s != %d || %s != %q)", attribute(names.AttrVFCount), count, attribute(names.AttrPCIID), id))
		}
	}
	return conditions[:min(len(conditions), maxCoarserOffers)]
}

// picksVFCount reports whether a class may admit only the offers that notCoarser would leave out.
func picksVFCount(class *resourceapi.DeviceClass) bool {
	return slices.ContainsFunc(class.Spec.Selectors, func(selector resourceapi.DeviceSelector) bool {
		return selector.CEL != nil && strings.Contains(selector.CEL.Expression, names.AttrVFCount)
	})
}

// gpusLast lets no VF follow a GPU, as far back as the limit allows: their types never match.
func gpusLast(vfs [][]string, gpus []string, limit int) (constraints []resourceapi.DeviceConstraint) {
	for i := max(1, len(gpus)-limit); i < len(gpus); i++ {
		constraints = append(constraints, resourceapi.DeviceConstraint{Requests: append([]string{gpus[i-1]}, vfs[i]...), MatchAttribute: qualified(names.AttrType)})
	}
	return constraints
}

func indexFrom() string { return attribute(names.AttrIndex) + " >= " }

// WithoutShortcuts returns what a claim asks for, without what only spares the scheduler work.
func WithoutShortcuts(claim resourceapi.DeviceClaim) resourceapi.DeviceClaim {
	claim = *claim.DeepCopy()
	isShortcut := func(selector resourceapi.DeviceSelector) bool {
		return selector.CEL != nil && strings.HasPrefix(selector.CEL.Expression, isOurs+" && "+indexFrom())
	}
	for _, request := range claim.Requests {
		if request.Exactly != nil {
			request.Exactly.Selectors = slices.DeleteFunc(request.Exactly.Selectors, isShortcut)
		}
		for i, way := range request.FirstAvailable {
			request.FirstAvailable[i].Selectors = slices.DeleteFunc(way.Selectors, isShortcut)
		}
	}
	claim.Constraints = slices.DeleteFunc(claim.Constraints, func(constraint resourceapi.DeviceConstraint) bool {
		return constraint.MatchAttribute != nil && *constraint.MatchAttribute == *qualified(names.AttrType)
	})
	return claim
}
