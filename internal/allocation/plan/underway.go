package plan

import (
	"context"
	"maps"
	"slices"
	"time"
)

const (
	// planLifetime outlasts the scheduler's queue in a large burst.
	planLifetime = 2 * time.Minute
	// retryWithin outlasts the scheduler's longest back-off.
	retryWithin = 15 * time.Second
	// overtakenAfter outlasts a try of the scheduler that meets no other pod.
	overtakenAfter = 500 * time.Millisecond
)

// placement is a plan that is under way. It counts on its node until the cluster shows the same, or lapses.
type placement struct {
	// want has the pod as it was then.
	want
	node string
	// nominated is node, or "" if the scheduler is to choose.
	nominated string
	holdings  []holding
	since     time.Time
	// contested is true if pods that are not admitted may try for its devices. Each has them until it is refused.
	contested bool
}

// followPlans ends the plans that have come true or failed, and counts the others.
func (r *pass) followPlans(ctx context.Context) {
	byNode := map[int][]*placement{}
	for _, planned := range slices.SortedFunc(maps.Values(r.plans), func(a, b *placement) int { return inLine(a.pod, b.pod) }) {
		pod := r.podOf(planned.pod.Namespace, planned.pod.Name, planned.pod.UID)
		if i, found := r.indexOf(planned.node); pod == nil || !found || r.hasLapsed(planned, pod) {
			delete(r.plans, planned.pod.UID)
		} else {
			byNode[i] = append(byNode[i], planned)
		}
	}
	for i, plans := range byNode {
		n := r.nodes[i]
		var pods []*Pod
		var holdings []holding
		after := n.clone()
		for _, planned := range plans {
			missing, stands := r.missingOf(ctx, planned, n, after)
			isBound := n.hasPod(planned.pod.UID)
			if !stands || isBound && len(missing) == 0 {
				delete(r.plans, planned.pod.UID)
				continue
			}
			if !isBound {
				pods = append(pods, planned.pod)
			}
			for _, held := range missing {
				after.take(n.hardware, 1, held.devices...)
				holdings, r.plannedClaims[held.key] = append(holdings, held), n.name
			}
		}
		if len(pods)+len(holdings) > 0 {
			r.now.nodes[i] = n.with(pods, holdings)
		}
	}
}

// missingOf returns the holdings of a plan that the node does not show yet. Other pods may have taken its devices
// meanwhile. It then gets others there, as it would from the scheduler, or no longer stands.
func (r *pass) missingOf(ctx context.Context, planned *placement, n *node, l load) (missing []holding, stands bool) {
	trial, stands := l.clone(), true
	for _, held := range planned.holdings {
		if n.hasClaim(held.key) {
			continue
		}
		// The order of the offers changes.
		held.devices = slices.Clone(held.devices)
		for i, d := range held.devices {
			d = n.deviceNamed(d.name, d.taken)
			held.devices[i], stands = d, stands && d.offer >= 0 && n.offers[d.offer].hasRoom(d.offer, trial.uses, d.taken)
			trial.take(n.hardware, 1, d)
		}
		missing = append(missing, held)
	}
	if stands || len(missing) < len(planned.holdings) {
		return missing, true
	}
	devices, _ := n.estimate(r.demandOf(ctx, planned.shape, planned.key), l)
	planned.holdings = planned.holdingsOf(devices)
	return planned.holdings, devices != nil
}

func (r *pass) hasLapsed(planned *placement, pod *Pod) bool {
	deadline := planned.since.Add(planLifetime)
	switch {
	case pod.DeletionTimestamp != nil, pod.Node != "" && pod.Node != planned.node:
		return true
	case pod.Node == "" && pod.isUnschedulable():
		// If it was so before, the scheduler may not have tried again yet.
		if deadline = planned.since; planned.pod.isUnschedulable() || planned.contested {
			deadline = deadline.Add(retryWithin)
		}
	}
	if r.Now.Before(deadline) {
		r.againAt(deadline)
		return false
	}
	if pod.Node == "" && !pod.wasRefused() {
		r.disputed[pod.UID] = true
	}
	return true
}

// holdIfOvertaken holds the GPUs of an admitted pod that the scheduler has not taken there. Pods that are not
// admitted have the devices for a moment before they are refused, and the scheduler tries nobody again for that.
// It does for the hold's taint, which also keeps them off.
func (r *pass) holdIfOvertaken(pod *Pod, planned *placement) {
	i, found := r.indexOf(planned.node)
	if !found || r.lines[pod.Namespace] == nil || r.holds[pod.UID] != nil || !pod.isUnschedulable() || !r.now.nodes[i].canHold || r.exclusionOf(pod, i) != nil {
		return
	} else if due := planned.since.Add(overtakenAfter); r.Now.Before(due) {
		r.againAt(due)
		return
	}
	e, n := &eviction{node: i}, r.now.nodes[i]
	for _, held := range planned.holdings {
		for _, d := range held.devices {
			if d = n.deviceNamed(d.name, d.taken); d.offer >= 0 {
				e.devices = append(e.devices, d)
			}
		}
	}
	if len(e.devices) > 0 && !r.isHeld(i, e.devices) {
		r.startHold(pod, e)
	}
}
