package plan

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/quota"
)

const (
	// planLifetime outlasts the scheduler's queue in a large burst.
	planLifetime = 2 * time.Minute
	// retryWithin outlasts the scheduler's longest back-off.
	retryWithin = 15 * time.Second
)

// placement is a plan that is under way. It counts on its node until the cluster shows the same, or lapses.
type placement struct {
	pod  *Pod
	node string
	// nominated is node, or "" if the scheduler is to choose.
	nominated string
	holdings  []holding
	since     time.Time
}

// followPlans ends the plans that have come true or failed, and counts the others.
func (r *pass) followPlans() {
	type additions struct {
		pods     []*Pod
		holdings []holding
	}
	byNode := map[int]additions{}
	for uid, planned := range r.plans {
		pod := r.podOf(planned.pod.Namespace, planned.pod.Name, uid)
		i, found := r.indexOf(planned.node)
		if pod == nil || !found || r.hasLapsed(planned, pod) {
			delete(r.plans, uid)
			continue
		}
		n, add := r.nodes[i], byNode[i]
		missing := slices.DeleteFunc(slices.Clone(planned.holdings), func(held holding) bool { return n.hasClaim(held.key) })
		if !n.hasPod(uid) {
			add.pods = append(add.pods, pod)
		} else if len(missing) == 0 {
			delete(r.plans, uid)
		}
		for _, held := range missing {
			add.holdings, r.plannedClaims[held.key] = append(add.holdings, n.resolve(held)), n.name
		}
		byNode[i] = add
	}
	for i, add := range byNode {
		if len(add.pods)+len(add.holdings) > 0 {
			r.now.nodes[i] = r.nodes[i].with(add.pods, add.holdings)
		}
	}
}

func (r *pass) hasLapsed(planned *placement, pod *Pod) bool {
	deadline := planned.since.Add(planLifetime)
	switch {
	case pod.DeletionTimestamp != nil, pod.Node != "" && pod.Node != planned.node:
		return true
	case pod.Node == "" && pod.isUnschedulable():
		// If it was so before, the scheduler may not have tried again yet.
		if deadline = planned.since; planned.pod.isUnschedulable() {
			deadline = deadline.Add(retryWithin)
		}
		r.disputed[pod.UID] = !r.Now.Before(deadline)
	}
	if r.Now.Before(deadline) {
		r.againAt(deadline)
	}
	return !r.Now.Before(deadline)
}

// resolve finds a plan's offers again, since their order changes.
func (h *hardware) resolve(held holding) holding {
	held.devices = slices.Clone(held.devices)
	for i, d := range held.devices {
		held.devices[i] = h.deviceNamed(d.name, d.taken)
	}
	return held
}

// choice is the best node for a pod.
type choice struct {
	// devices is nil if the pod fits no node. They are on the node with this index.
	devices []device
	node    int
	// admitted is true if its quotas have room for them.
	admitted bool
	// narrowed is true if they have none for what it would get on some other node.
	narrowed bool
}

type candidate struct {
	index int
	node  *node
	*option
	drawbacks int
}

// The drawbacks of a node, from the least. Each outweighs those before it, and any cost.
const (
	hasAllReplicas = 1 << iota
	disliked
	notEstimated
	notReady
	notItsHold
	overQuota
	neverInQuota
)

func (r *pass) choose(ctx context.Context, d *demand, wish *wishes) choice {
	usual, home, line, own := r.usualMix(ctx), r.onlyHomeOf(wish.pod), r.lines[wish.pod.Namespace], r.holds[wish.pod.UID]
	rate := func(c *candidate) {
		c.drawbacks = line.drawbacksOf(c.devices) |
			flag(hasAllReplicas, c.node.hardware == home) | flag(disliked, wish.dislikes(c.node)) | flag(notEstimated, c.devices == nil) |
			flag(notReady, c.node.notReady) | flag(notItsHold, own != nil && own.node != c.index)
	}
	var candidates []candidate
	for i := range r.now.nodes {
		if n := r.now.nodes[i]; wish.allows(n) {
			n = r.besideHolds(i, wish.pod)
			if c := (candidate{index: i, node: n, option: n.option(d, usual)}); c.possible {
				rate(&c)
				candidates = append(candidates, c)
			}
		}
	}
	narrowed := slices.ContainsFunc(candidates, func(c candidate) bool { return c.drawbacks >= overQuota })
	for len(candidates) > 0 {
		best := &candidates[0]
		for i := range candidates {
			if c := &candidates[i]; cmp.Or(cmp.Compare(c.drawbacks, best.drawbacks), compareCosts(c.cost, best.cost), cmp.Compare(c.variety, best.variety)) < 0 {
				best = c
			}
		}
		if best.confirmed {
			return choice{devices: best.devices, node: best.index, admitted: best.drawbacks < overQuota, narrowed: narrowed}
		}
		best.devices, best.confirmed = r.allocate(ctx, best.node.hardware, d, best.node.load), true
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

// place starts a plan, and returns the node to nominate.
func (r *pass) place(w *want, wish *wishes, c choice) string {
	pod, n := w.pod, r.now.nodes[c.node]
	planned := &placement{pod: pod, node: n.name, holdings: w.holdings(c.devices), since: r.Now}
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

// world is the nodes, and what the namespaces with a quota hold on them.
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
