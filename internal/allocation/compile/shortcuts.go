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

// leastIndex keeps a request off a node's first GPUs. Full groups are alike, so whatever fits also does
// with the earlier groups on the later GPUs, unless one GPU must serve both its full groups and a mixed one.
func (g grouping) leastIndex(request uint64) uint64 {
	full, group := g.count/g.size, request/g.size
	if !g.isOrdered() || group >= full {
		return 0
	}
	return (full - 1 - group) / g.perGPU
}

// followers counts the later requests that could swap devices with this one and break no tie or order.
func (g grouping) followers(request uint64) uint64 {
	end := min(g.count, (request/g.size+1)*g.size)
	if g.size == 1 && !g.isOrdered() {
		end = g.count
	}
	return end - 1 - request
}

// shortcut returns the selector that narrows one way of a request.
func (g grouping) shortcut(request uint64, w way) []resourceapi.DeviceSelector {
	index := g.leastIndex(request)
	if w.mode != v1alpha2.ModeVF {
		// The GPUs go last and from the highest index down, so each leaves room for its followers.
		index += g.followers(request)
	}
	if index == 0 {
		return nil
	}
	return selectors(fmt.Sprint(indexFrom(), index))
}

// gpusLast forbids a VF right after a GPU, by asking that the two have the same type.
func (g grouping) gpusLast(vfs [][]string, gpus []string) (constraints []resourceapi.DeviceConstraint) {
	for i, gpu := range gpus {
		if g.followers(uint64(i)) > 0 {
			constraints = append(constraints, resourceapi.DeviceConstraint{Requests: append([]string{gpu}, vfs[i+1]...), MatchAttribute: qualified(names.AttrType)})
		}
	}
	return constraints
}

func indexFrom() string { return attribute(names.AttrIndex) + " >= " }

// isShortcut tells a shortcut from a user's selector that begins in the same way.
func isShortcut(selector resourceapi.DeviceSelector) bool {
	return selector.CEL != nil && isNumberAfter(isOurs+" && "+indexFrom(), selector.CEL.Expression)
}

func isNumberAfter(prefix, text string) bool {
	rest, found := strings.CutPrefix(text, prefix)
	_, err := strconv.Atoi(rest)
	return found && err == nil
}

// WithoutShortcuts returns what a claim asks for, without what is there to spare the scheduler work.
// The result can fit where the claim does not: see leastIndex.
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
