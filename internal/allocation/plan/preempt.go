package plan

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// eviction is a way to make room for a pod.
type eviction struct {
	victims []*Pod
	// devices is what the pod then gets.
	devices []device
	// avoided has the indexes of the GPUs that it has to be kept off for that.
	avoided []int
}

// compare is lower for the eviction with the lowest highest priority, then the fewest, then the youngest.
func (e *eviction) compare(other *eviction) int {
	highest := func(e *eviction) int64 {
		priority := int64(math.MinInt64)
		for _, pod := range e.victims {
			priority = max(priority, int64(pod.Priority))
		}
		return priority
	}
	oldest := func(e *eviction) int64 {
		created := int64(math.MaxInt64)
		for _, pod := range e.victims {
			created = min(created, pod.CreationTimestamp.Unix())
		}
		return created
	}
	return cmp.Or(cmp.Compare(highest(e), highest(other)), cmp.Compare(len(e.victims), len(other.victims)), cmp.Compare(oldest(other), oldest(e)))
}

// mayPreempt waits for the scheduler's word where it can have one. If that has nominated a node, it is making
// room there by itself.
func (r *pass) mayPreempt(wish *wishes, decision Decision) bool {
	pod := wish.pod
	return pod.Priority > r.lowest && !wish.unweighed && r.paused[pod.UID].IsZero() &&
		ptr.Deref(pod.Unscheduled.Spec.PreemptionPolicy, "") != corev1.PreemptNever &&
		(decision.OverQuota != "" || pod.isUnschedulable() && pod.Unscheduled.Status.NominatedNodeName == "")
}

// preempt reports whether the pod will have room, now that it holds some or without that.
func (r *pass) preempt(ctx context.Context, w *want, d *demand, wish *wishes) bool {
	f := r.foresee(ctx)
	ctx, cancel := withSearchLimit(ctx)
	defer cancel()
	var best *eviction
	var at int
	s := r.newSearch(w, d)
	for i, n := range f.nodes {
		if ctx.Err() != nil {
			break
		} else if !wish.allows(n) {
			continue
		}
		e := s.on(ctx, n)
		if e == nil || !n.canHold && len(e.victims) > 0 {
			continue
		}
		if best == nil || cmp.Or(e.compare(best), flag(1, r.isHeld(i, e.devices))-flag(1, r.isHeld(at, best.devices))) < 0 {
			best, at = e, i
		}
	}
	if ctx.Err() != nil {
		// Each pass would take as long again.
		r.pause(w.pod, shortPause)
	}
	if best == nil {
		return false
	}
	devices := best.devices
	if d.simple {
		// So far that may have been the estimate.
		left, _ := f.nodes[at].without(best.includes)
		if devices = r.surely(ctx, left.hardware, d, left.blocking(best.avoided)); devices == nil {
			return false
		}
	}
	// A GPU is held for one pod at a time. Nobody must count on victims that are not taken yet.
	if len(best.victims) > 0 && r.isHeld(at, devices) {
		return true
	}
	for _, victim := range best.victims {
		if i, found := r.indexOf(victim.Node); found {
			f.end(i, best.includes)
		}
	}
	f.spendBudgets(best.victims)
	f.add(at, w.pod, w.holdingsOf(devices))
	if len(best.victims) > 0 {
		r.startHold(w.pod, at, best.victims, devices)
	}
	return true
}

func (r *pass) pause(pod *Pod, duration time.Duration) {
	r.paused[pod.UID] = r.Now.Add(duration)
	r.againAt(r.paused[pod.UID])
}

func (e *eviction) includes(uid types.UID) bool {
	return slices.ContainsFunc(e.victims, func(pod *Pod) bool { return pod.UID == uid })
}

func (r *pass) startHold(pod *Pod, node int, victims []*Pod, devices []device) {
	n := r.now.nodes[node]
	held := &hold{GpuHold: v1alpha2.GpuHold{Namespace: pod.Namespace, Name: pod.Name, GPUs: n.gpusOf(devices)}, pod: pod, node: node, victims: victims, devices: devices}
	var grace time.Duration
	for _, victim := range victims {
		grace = max(grace, victim.grace)
		held.Victims = append(held.Victims, v1alpha2.Victim{PodReference: v1alpha2.PodReference{Namespace: victim.Namespace, Name: victim.Name, UID: victim.UID}})
	}
	// The room may also be that of pods which were ending already.
	for _, other := range n.pods {
		if r.isEnding(other) {
			grace = max(grace, other.DeletionTimestamp.Sub(r.Now))
		}
	}
	held.Until = metav1.NewTime(r.Now.Add(grace + holdSlack))
	r.holds[pod.UID] = held
	r.result.Holds = append(r.result.Holds, HoldChange{Node: n.name, Pod: pod.UID, Hold: &held.GpuHold})
	r.placed++
}
