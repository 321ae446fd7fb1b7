package plan

import (
	"cmp"
	"context"
	"slices"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
)

// Limit is something that keeps one more pod from a node.
type Limit string

// What a GPU lacks.
const (
	LimitGPUs       Limit = "gpus"
	LimitMemory     Limit = "memory"
	LimitMillicores Limit = "millicores"
	LimitVFs        Limit = "vfs"
	LimitShares     Limit = "shares"
	LimitMode       Limit = "mode"
	LimitHeld       Limit = "held"
	LimitGPUTaint   Limit = "gpuTaint"
)

// What a node or a namespace lacks.
const (
	LimitKind          Limit = "kind"
	LimitCount         Limit = "count"
	LimitSame          Limit = "same"
	LimitCPU           Limit = "cpu"
	LimitRAM           Limit = "ram"
	LimitPods          Limit = "pods"
	LimitNodeTaint     Limit = "nodeTaint"
	LimitAntiAffinity  Limit = "antiAffinity"
	LimitPlugin        Limit = "plugin"
	LimitQuota         Limit = "quota"
	LimitResourceQuota Limit = "resourceQuota"
)

// barrierOf says why a pod cannot start on a node that it selects, whatever that has free.
func (w *wishes) barrierOf(n *node) Limit {
	tolerant := *w
	tolerant.avoided = nil
	switch {
	case !tolerant.allows(n):
		return LimitNodeTaint
	case !w.allows(n):
		return LimitAntiAffinity
	case n.notReady:
		return LimitPlugin
	}
	return ""
}

// limitsOf says why a node has no room. It has all that would have to change, as far as that can be told.
func (f *fitter) limitsOf(ctx context.Context, h *hardware, l load) (limits []Limit) {
	asked, roomy := f.loose.resources, load{l.uses, f.loose.resources}
	switch {
	case f.fit(ctx, h, roomy) != nil:
	case f.fitLoosely(ctx, h, roomy) != nil:
		limits = []Limit{LimitSame}
	default:
		limits = f.gpuLimits(ctx, h, l.uses)
	}
	for limit, part := range map[Limit]resources{LimitCPU: {milliCPU: asked.milliCPU}, LimitRAM: {memory: asked.memory}, LimitPods: {pods: asked.pods}} {
		if !l.free.covers(part) {
			limits = append(limits, limit)
		}
	}
	slices.Sort(limits)
	return slices.Compact(limits)
}

// gpuLimits has what each GPU lacks for a request that cannot be met. If each could be by itself, it goes by the
// last, for which the others have taken their devices.
func (f *fitter) gpuLimits(ctx context.Context, h *hardware, uses []use) (limits []Limit) {
	after := load{uses: slices.Clone(uses)}
	var unmet request
	for _, unmet = range f.loose.requests {
		devices := h.firstFit(unmet, after.uses)
		if devices == nil {
			break
		}
		after.take(h, 1, devices...)
	}
	anySuits := false
	for gpu := range h.gpus {
		limit, suits := h.limitOf(gpu, unmet.ways, after.uses)
		if anySuits = anySuits || suits; limit != "" {
			limits = append(limits, limit)
		}
	}
	if !anySuits {
		return []Limit{f.mismatchOf(ctx, h)}
	} else if len(limits) == 0 {
		return []Limit{LimitCount}
	}
	return limits
}

// limitOf returns "" for a GPU that has room, and for one that does not suit even when it is idle.
func (h *hardware) limitOf(gpu int, ways []way, uses []use) (limit Limit, suits bool) {
	u := uses[gpu]
	for i := range h.offers {
		o := &h.offers[i]
		for _, w := range ways {
			taken := w.draws[o.index]
			switch {
			case o.gpu != gpu || taken == nil:
			case w.hasRoom(o, i, uses) != nil:
				return "", true
			case u.blocked:
				limit = LimitHeld
			case o.hasRoom(i, uses, *taken):
				limit = LimitGPUTaint
			case u.offer == i:
				limit = o.shortOf(u.taken.plus(1, *taken))
			default:
				limit = cmp.Or(limit, LimitMode)
			}
		}
	}
	return limit, limit != ""
}

// shortOf returns the first of an offer's capacities that some amounts exceed.
func (k *kind) shortOf(needed amounts) Limit {
	for i, limit := range [...]Limit{memory: LimitMemory, millicores: LimitMillicores, vfs: LimitVFs, shares: LimitShares} {
		if k.divided && needed[i] > k.total[i] {
			return limit
		}
	}
	return LimitGPUs
}

// mismatchOf tells GPUs that are too small for the claim's first request from those of another kind.
func (f *fitter) mismatchOf(ctx context.Context, h *hardware) Limit {
	for _, sub := range ledger.WaysOf(f.loose.claims[0].Requests[0]) {
		class := f.classes[sub.DeviceClassName]
		if class == nil || sub.Capacity == nil {
			continue
		}
		for _, o := range h.offers {
			if o.gpu < 0 || slices.ContainsFunc(class.Spec.Selectors, func(s resourceapi.DeviceSelector) bool { return !f.selects(ctx, f.loose, s, o.kind) }) {
				continue
			}
			for i, limit := range [...]Limit{memory: LimitMemory, millicores: LimitMillicores} {
				if asked, named := sub.Capacity.Requests[capacityNames()[i]]; named && !o.gives(i, bounded(asked)) {
					return limit
				}
			}
		}
	}
	return LimitKind
}

// gives reports whether one allocation of an idle offer can have so much of a capacity.
func (k *kind) gives(index int, amount int64) bool {
	capacity, valid := k.Capacity[capacityNames()[index]], true
	if capacity.RequestPolicy != nil {
		_, valid = roundUp(amount, capacity)
	}
	return valid && amount <= k.total[index]
}
