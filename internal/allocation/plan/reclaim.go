package plan

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// worthWaiting is how much later than a borrower's room that of a pod which is ending anyway may come.
const worthWaiting = 2 * time.Second

// soonest is best, but does not wait out the long grace period of a pod that has borrowed nothing.
func (s *search) soonest(ctx context.Context, wish *wishes) *eviction {
	best := s.best(ctx, wish)
	if best == nil || len(best.victims) > 0 || s.isHeld(best.node, best.devices) {
		return best
	}
	n := s.now.nodes[best.node]
	freeAt := s.Now
	for _, pod := range n.holdersOf(n.gpusOf(best.devices)) {
		if s.isEnding(pod) && pod.DeletionTimestamp.After(freeAt) && !s.isBorrower(pod) {
			freeAt = pod.DeletionTimestamp.Time
		}
	}
	if freeAt.Sub(s.Now) <= worthWaiting {
		return best
	}
	s.tooLate = map[int][]string{}
	for i, n := range s.now.nodes {
		for _, pod := range n.pods {
			if s.isEnding(pod) && !pod.DeletionTimestamp.Before(&metav1.Time{Time: freeAt}) {
				v, _ := n.victimOf(pod)
				s.tooLate[i] = append(s.tooLate[i], n.gpusOf(slices.DeleteFunc(v.devices, func(d device) bool { return d.offer < 0 }))...)
			}
		}
	}
	if e := s.best(ctx, wish); e != nil && !slices.ContainsFunc(e.victims, func(v victim) bool { return s.Now.Add(v.grace + worthWaiting).After(freeAt) }) {
		return e
	}
	return best
}

func (r *pass) isBorrower(pod *Pod) bool {
	return r.guaranteeOf(pod.Namespace).Over(r.now.accounts[pod.Namespace].Total(), *r.fleet) > 0
}

// joinHold adds victims to the hold that another pod within its guarantee has on their GPUs. They then end in the
// same grace period, and not one after the other.
func (r *pass) joinHold(e *eviction) bool {
	gpus := r.now.nodes[e.node].gpusOf(e.devices)
	for _, held := range r.holds {
		if held.node != e.node || !held.guaranteed || r.plans[held.key] != nil || e.has(v1alpha2.VictimPreempted) || e.has(v1alpha2.VictimMoved) ||
			slices.ContainsFunc(gpus, func(gpu string) bool { return !slices.Contains(held.GPUs, gpu) }) {
			continue
		}
		more := r.holdFor(held.pod, e, nil)
		if held.Victims = slices.Concat(held.Victims, more.Victims); held.Until.Before(&more.Until) {
			held.Until = more.Until
		}
		r.result.Holds = append(slices.DeleteFunc(r.result.Holds, func(change HoldChange) bool { return change.Pod == held.key }),
			HoldChange{Node: r.now.nodes[e.node].name, Pod: held.key, Hold: &held.GpuHold})
		return true
	}
	return false
}

// displaceHold releases the hold of a borrower that would start only to be evicted for this pod.
func (s *search) displaceHold(ctx context.Context, wish *wishes) bool {
	for _, held := range s.allHolds()[:len(s.holds)] {
		if held.guaranteed || held.devices == nil || held.Namespace == s.pod.Namespace || s.plans[held.key] != nil || !wish.allows(s.later.nodes[held.node]) {
			continue
		}
		n, _ := s.later.nodes[held.node].without(func(uid types.UID) bool { return uid == held.key })
		if e := s.on(ctx, n); e != nil && s.isWithinGuarantee(s.pod.Namespace, e.devices) {
			s.result.Holds, s.released = append(s.result.Holds, HoldChange{Node: n.name, Pod: held.key}), append(s.released, held.key)
			s.result.Evictions = slices.DeleteFunc(s.result.Evictions, func(e Eviction) bool { return e.For == held.pod })
			delete(s.holds, held.key)
			s.pause(held.pod, yieldPause)
			return true
		}
	}
	return false
}
