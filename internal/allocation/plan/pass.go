package plan

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// batchSize is how many pods get a node before the first of them is acted on.
	batchSize = 64
	// gateDeadline is how long a pod waits for a planner that has no time for it.
	gateDeadline = 30 * time.Second
)

// pass is one look at all waiting pods.
type pass struct {
	*Planner
	Snapshot
	result Result

	// now has the plans that are under way. later is nil until a preemption is weighed.
	now   *world
	later *future
	lines map[string]*line
	holds map[types.UID]*hold
	// plannedClaims has the node of each claim that a plan will have allocated.
	plannedClaims map[types.UID]string
	// lowest is the lowest priority of the pods that have a device.
	lowest       int32
	hasRepellers bool
	// fenced is true once a hold has been met that has to be opened for its pod, and that others could race for.
	fenced bool
	// stuck has what became of pods that got nothing. Those that are alike and later in line fare the same.
	stuck  map[likeness]Decision
	placed int
}

type likeness struct {
	demand                 *demand
	namespace, constraints string
	priority               int32
	gated, unschedulable   bool
}

// Plan decides on the waiting pods, by priority and then by age. Once ctx has ended it leaves the rest for the next call.
func (p *Planner) Plan(ctx context.Context, snapshot Snapshot) Result {
	if !p.started {
		p.started = true
		p.learnFromNodes()
	}
	r := &pass{Planner: p, Snapshot: snapshot, now: &world{nodes: slices.Clone(p.nodes)}, plannedClaims: map[types.UID]string{}, lowest: math.MaxInt32, stuck: map[likeness]Decision{}}
	r.forgetPast()
	r.followPlans(ctx)
	r.findHolds()
	r.openLines()
	for _, n := range r.now.nodes {
		r.lowest, r.hasRepellers = min(r.lowest, n.lowest), r.hasRepellers || len(n.repellers) > 0
	}
	waiting := slices.DeleteFunc(slices.Clone(r.Waiting), func(pod *Pod) bool { return !r.concerns(pod) })
	slices.SortFunc(waiting, inLine)
	for _, pod := range waiting {
		if r.placed < batchSize && ctx.Err() == nil || r.plans[pod.UID] != nil {
			r.decide(ctx, pod)
			continue
		}
		r.againAt(r.Now)
		if ctx.Err() != nil && pod.IsGated() && r.lines[pod.Namespace] == nil && r.Now.Sub(pod.CreationTimestamp.Time) > gateDeadline {
			r.result.Pods = append(r.result.Pods, Decision{Pod: pod})
		}
	}
	r.closeLines()
	return r.result
}

// concerns is false for a pod that the scheduler has, and for which there is nothing to admit or to evict.
func (r *pass) concerns(pod *Pod) bool {
	return !pod.awaitsOthers() && (pod.IsGated() || r.lines[pod.Namespace] != nil || pod.Priority > r.lowest || r.holds[pod.UID] != nil ||
		pod.Condition(conditionRoom).Status == corev1.ConditionFalse)
}

func (r *pass) decide(ctx context.Context, pod *Pod) {
	w, near := r.wantOf(ctx, pod)
	if w == nil {
		return
	}
	decision := Decision{Pod: pod}
	if planned := r.plans[pod.UID]; planned != nil {
		decision.Node = planned.nominated
	} else if d := r.demandOf(ctx, w.shape, w.key); len(d.requests) > 0 && !r.hasExtendedClaim(pod) {
		decision = r.decideAnew(ctx, w, d, r.wishesOf(pod, near))
	}
	if held := r.holds[pod.UID]; held != nil {
		r.followHold(ctx, held, w)
	}
	r.result.Pods = append(r.result.Pods, decision)
}

// hasExtendedClaim is true while the scheduler binds the pod.
func (r *pass) hasExtendedClaim(pod *Pod) bool {
	status := pod.Unscheduled.Status.ExtendedResourceClaimStatus
	if status == nil {
		return false
	}
	claim := r.Claim(pod.Namespace, status.ResourceClaimName)
	return claim != nil && claim.Status.Allocation != nil && len(claim.Status.ReservedFor) > 0
}

func (r *pass) decideAnew(ctx context.Context, w *want, d *demand, wish *wishes) Decision {
	pod := w.pod
	like := likeness{d, pod.Namespace, w.constraints, pod.Priority, pod.IsGated(), pod.isUnschedulable()}
	isUsual := len(wish.near)+len(wish.avoided) == 0 && r.holds[pod.UID] == nil && !r.disputed[pod.UID] && r.paused[pod.UID].IsZero() &&
		pod.Unscheduled.Status.NominatedNodeName == ""
	if decision, known := r.stuck[like]; known && isUsual {
		decision.Pod = pod
		return decision
	}
	if len(wish.served) > 0 && slices.ContainsFunc(r.now.nodes, wish.isServedBy) {
		wish.unweighed = true
	}
	wish.unweighed = wish.unweighed || d.foreign || d.costly

	choice := r.choose(ctx, d, wish)
	switch {
	case r.disputed[pod.UID] && choice.devices != nil:
		// It holds no room until the scheduler has found it a node.
		return Decision{Pod: pod}
	case choice.admitted:
		return Decision{Pod: pod, Node: r.place(w, wish, choice)}
	}
	delete(r.disputed, pod.UID)
	decision := Decision{Pod: pod, OverQuota: r.shortageFor(d, pod, choice)}
	// A pod that fits nowhere goes to the scheduler, so that autoscalers see it.
	decision.KeepGate = decision.OverQuota != "" && !d.foreign && !slices.ContainsFunc(r.now.nodes, wish.isServedBy) || r.fenced
	roomIsComing := r.holds[pod.UID] != nil || r.mayPreempt(wish, decision) && r.preempt(ctx, w, d, wish)
	r.keepPlace(pod, choice, roomIsComing)
	if !roomIsComing && isUsual {
		r.stuck[like] = decision
	}
	return decision
}

func (r *pass) againAt(when time.Time) {
	if r.result.Again.IsZero() || when.Before(r.result.Again) {
		r.result.Again = when
	}
}

func (r *pass) forgetPast() {
	waiting := make(map[types.UID]*Pod, len(r.Waiting))
	for _, pod := range r.Waiting {
		waiting[pod.UID] = pod
	}
	maps.DeleteFunc(r.wants, func(uid types.UID, _ *want) bool { return waiting[uid] == nil })
	maps.DeleteFunc(r.disputed, func(uid types.UID, _ bool) bool { return waiting[uid] == nil || !waiting[uid].isUnschedulable() })
	for _, deadlines := range []map[types.UID]time.Time{r.paused, r.spared} {
		maps.DeleteFunc(deadlines, func(_ types.UID, until time.Time) bool { return !r.Now.Before(until) })
		for _, until := range deadlines {
			r.againAt(until)
		}
	}
}

// podOf returns nil if that very pod is gone.
func (r *pass) podOf(namespace, name string, uid types.UID) *Pod {
	if pod := r.Pod(namespace, name); pod != nil && pod.UID == uid {
		return pod
	}
	return nil
}
