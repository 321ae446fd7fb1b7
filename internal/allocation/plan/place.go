package plan

import (
	"cmp"
	"context"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/quota"
)

// choice is the best node for a pod.
type choice struct {
	// devices is nil if the pod fits no node. They are on the node with this index.
	devices []device
	node    int
	// admitted is true if its quotas have room for them.
	admitted bool
	// narrowed is true if they have none for what it would get on some other node.
	narrowed bool
	// avoided has the GPUs of the node that it has to be kept off.
	avoided []string
}

type candidate struct {
	index int
	node  *node
	*option
	drawbacks int
	// scarcity adds to the cost. It depends on the other nodes.
	scarcity float64
}

// The drawbacks of a node, from the least. Each outweighs those before it, and any cost.
const (
	opensGPU = 1 << iota
	opensNode
	hasAllReplicas
	disliked
	notEstimated
	notReady
	notItsHold
	overQuota
	neverInQuota
)

func (r *pass) choose(ctx context.Context, d *demand, wish *wishes) choice {
	ctx, cancel := withSearchLimit(ctx)
	defer cancel()
	usual, home, line, own := r.usualMix(ctx), r.onlyHomeOf(wish.pod), r.lines[wish.pod.Namespace], r.holds[wish.pod.UID]
	rate := func(c *candidate) {
		c.drawbacks = line.drawbacksOf(c.devices) |
			flag(hasAllReplicas, c.node.hardware == home) | flag(disliked, wish.dislikes(c.node)) | flag(notEstimated, c.devices == nil) |
			flag(notReady, c.node.notReady) | flag(notItsHold, own != nil && own.node != c.index) |
			flag(opensGPU, wish.moved && c.node.opens(c.devices) > 0) | flag(opensNode, wish.moved && c.node.isIdle())
	}
	candidates := make([]candidate, 0, len(r.now.nodes))
	for i := range r.now.nodes {
		if n := r.now.nodes[i]; wish.allows(n) {
			n = r.besideHolds(i, wish.pod)
			if c := (candidate{index: i, node: n, option: n.option(d, usual)}); c.possible {
				rate(&c)
				candidates = append(candidates, c)
			}
		}
	}
	priceScarcity(candidates)
	if wish.moved {
		// The fullest node, so that the others can be emptied.
		for i, c := range candidates {
			candidates[i].scarcity = -float64(len(c.node.holdings))
		}
	}
	narrowed := slices.ContainsFunc(candidates, func(c candidate) bool { return c.drawbacks >= overQuota })
	for len(candidates) > 0 {
		best := &candidates[0]
		for i := range candidates {
			if c := &candidates[i]; cmp.Or(cmp.Compare(c.drawbacks, best.drawbacks), compareCosts(c.cost+c.scarcity, best.cost+best.scarcity), cmp.Compare(c.variety, best.variety)) < 0 {
				best = c
			}
		}
		if best.confirmed {
			return choice{devices: best.devices, node: best.index, admitted: best.drawbacks < overQuota, narrowed: narrowed}
		}
		best.devices, _ = r.allocate(ctx, best.node.hardware, d, best.node.load)
		best.confirmed = true
		if best.possible = best.devices != nil; best.possible {
			rate(best)
		} else {
			candidates = slices.DeleteFunc(candidates, func(c candidate) bool { return !c.possible })
		}
	}
	return choice{}
}

// compareCosts takes for equal what differs only by rounding.
func compareCosts(a, b float64) int {
	if math.Abs(a-b) < 1e-9 {
		return 0
	}
	return cmp.Compare(a, b)
}

func flag(value int, set bool) int {
	if set {
		return value
	}
	return 0
}

// admit places a pod, or keeps its room while the node's exclusions are not as it needs them.
func (r *pass) admit(w *want, wish *wishes, c choice) Decision {
	pod, n := w.pod, r.now.nodes[c.node]
	// The taint of a pod's own hold outranks an exclusion.
	if r.holds[pod.UID] == nil && r.isExcluded(c.node, c.devices) {
		for _, uid := range n.gpusOf(c.devices) {
			r.awaited = append(r.awaited, quota.GPU{Node: n.name, UID: uid})
		}
	} else if len(c.avoided) == 0 || r.exclude(pod, c.node, c.avoided) {
		return Decision{Pod: pod, Node: r.place(w, wish, c)}
	}
	if line := r.lines[pod.Namespace]; line != nil && r.holds[pod.UID] == nil {
		line.promised.Add(chargesOf(c.devices)...)
	}
	return Decision{Pod: pod, KeepGate: true}
}

// place starts a plan, and returns the node to nominate.
func (r *pass) place(w *want, wish *wishes, c choice) string {
	pod, n := w.pod, r.now.nodes[c.node]
	planned := &placement{want: *w, node: n.name, holdings: w.holdingsOf(c.devices), since: r.Now, contested: r.fleet != nil && !pod.IsGated()}
	// A pod's wishes win, but a quota is not to be wished away.
	if steers := pod.IsGated() || r.lines[pod.Namespace] != nil; steers && (!wish.prefers && !wish.unweighed || c.narrowed) {
		planned.nominated = n.name
	}
	r.plans[pod.UID] = planned
	r.placed++
	r.hasRepellers = r.hasRepellers || len(pod.avoids) > 0
	for _, held := range planned.holdings {
		r.plannedClaims[held.key] = n.name
	}
	r.now.add(c.node, pod, planned.holdings)
	if r.later != nil {
		r.later.add(c.node, pod, planned.holdings)
	}
	if line := r.lines[pod.Namespace]; line != nil {
		line.promised.Add(chargesOf(c.devices)...)
	}
	r.againAt(r.Now.Add(retryWithin))
	return planned.nominated
}

// world is the nodes, and what namespaces hold on them: those with a quota, or all once any has a guarantee.
type world struct {
	nodes    []*node
	accounts map[string]*quota.Account
}

func (w *world) add(node int, pod *Pod, holdings []holding) {
	w.nodes[node] = w.nodes[node].with([]*Pod{pod}, holdings)
	for _, held := range holdings {
		if account := w.accounts[held.namespace]; account != nil {
			account.Add(chargesOf(held.devices)...)
		}
	}
}

// end takes some pods off a node, and returns what that frees.
func (w *world) end(node int, ends func(types.UID) bool) (freed []holding) {
	w.nodes[node], freed = w.nodes[node].without(ends)
	removeFrom(w.accounts, freed)
	return freed
}

func removeFrom(accounts map[string]*quota.Account, holdings []holding) {
	for _, held := range holdings {
		if account := accounts[held.namespace]; account != nil {
			account.Remove(chargesOf(held.devices)...)
		}
	}
}
