package compile

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// A claim's requests are alike, which the scheduler does not see: before it refuses a node, it tries
// every order of the same devices. The shortcuts here rule out many of those orders.

// isOrdered reports whether there are too many groups to leave free.
func (g grouping) isOrdered() bool { return g.count > maxFreeGroups*g.size }

// leastIndex keeps a request for a VF off a node's first GPUs. Full groups are alike, so whatever fits with
// one on each GPU also does with the earlier groups on the later GPUs.
func (g grouping) leastIndex(request uint64) uint64 {
	full, group := g.count/g.size, request/g.size
	if !g.isOrdered() || group >= full {
		return 0
	}
	return full - 1 - group
}

// vfShortcuts returns the selectors that narrow a request for a VF. The last group may have a spare offer,
// which costs little, since nothing is tried after it. So may the first, in case GPUs take the last's place.
func (g grouping) vfShortcuts(request uint64, orGPUs bool, notSpare []resourceapi.DeviceSelector) []resourceapi.DeviceSelector {
	if group := request / g.size; group == (g.count-1)/g.size || group == 0 && orGPUs && !g.isOrdered() {
		notSpare = nil
	}
	return slices.Concat(fromIndex(g.leastIndex(request)), notSpare)
}

// gpuShortcut has the GPUs go from the highest index down, so that each leaves room for those after it.
func gpuShortcut(request, count uint64) []resourceapi.DeviceSelector {
	return fromIndex(count - 1 - request)
}

func fromIndex(index uint64) []resourceapi.DeviceSelector {
	if index == 0 {
		return nil
	}
	return selectors(fmt.Sprint(indexFrom(), index))
}

// gpusLast forbids a VF right after a GPU, by asking that the two have the same type. The last group may
// begin with a VF all the same, so that two groups can each end with a GPU.
func (g grouping) gpusLast(vfs [][]string, gpus []string) (constraints []resourceapi.DeviceConstraint) {
	for i := uint64(1); i < g.count; i++ {
		if g.size == 1 || i != (g.count-1)/g.size*g.size {
			constraints = append(constraints, resourceapi.DeviceConstraint{Requests: append([]string{gpus[i-1]}, vfs[i]...), MatchAttribute: qualified(names.AttrType)})
		}
	}
	return constraints
}

func indexFrom() string { return attribute(names.AttrIndex) + " >= " }

// isShortcut tells a shortcut from a user's selector that begins in the same way.
func isShortcut(selector resourceapi.DeviceSelector) bool {
	return selector.CEL != nil && (isNumberAfter(isOurs+" && "+indexFrom(), selector.CEL.Expression) || isNotSpare(selector.CEL.Expression))
}

func isNumberAfter(prefix, text string) bool {
	rest, found := strings.CutPrefix(text, prefix)
	_, err := strconv.Atoi(rest)
	return found && err == nil
}

// WithoutShortcuts returns what a claim asks for, without what is there to spare the scheduler work.
// The result can fit where the claim does not: see leastIndex, gpusLast and notSpare.
func WithoutShortcuts(claim resourceapi.DeviceClaim) resourceapi.DeviceClaim {
	claim = *claim.DeepCopy()
	for _, request := range claim.Requests {
		// A user's request that is also named like ours cannot be told apart.
		if !isNumberAfter(requestName+"-", request.Name) {
			continue
		}
		if request.Exactly != nil {
			request.Exactly.Selectors = slices.DeleteFunc(request.Exactly.Selectors, isShortcut)
		}
		for i, way := range request.FirstAvailable {
			request.FirstAvailable[i].Selectors = slices.DeleteFunc(way.Selectors, isShortcut)
		}
	}
	isFallback := func(request string) bool {
		return strings.HasSuffix(request, "/"+string(v1alpha2.ModeWhole)) || strings.HasSuffix(request, "/"+string(v1alpha2.ModeShared))
	}
	claim.Constraints = slices.DeleteFunc(claim.Constraints, func(constraint resourceapi.DeviceConstraint) bool {
		return ptr.Equal(constraint.MatchAttribute, qualified(names.AttrType)) && slices.ContainsFunc(constraint.Requests, isFallback)
	})
	return claim
}
