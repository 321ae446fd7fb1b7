package plan

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/quota"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// ConditionReplacesIdle is True on a pod that was made for one that was evicted for being idle. It evicts nobody
// and has the last turn, or it would take the room back only to leave it idle again.
const ConditionReplacesIdle = v1alpha2.GroupName + "/ReplacesIdlePod"

// These say for how long after a victim has gone a new pod of its controller is taken for its replacement. A Job
// backs off for up to six minutes.
const (
	replicaReplacedWithin = time.Minute
	otherReplacedWithin   = 7 * time.Minute
)

// departure is a victim that was idle, or is being moved.
type departure struct {
	v1alpha2.Victim
	// hold is the key of its hold.
	hold types.UID
	// charges is what it had, and size is that in GPUs.
	charges []quota.Charge
	size    float64
	// evicted is about when that was, and gone when it was first missed.
	evicted, gone  time.Time
	replacedWithin time.Duration
	replacement    types.UID
}

func (r *pass) replacesIdle(pod *Pod) bool {
	return r.replaces[pod.UID] == v1alpha2.VictimIdle || pod.Condition(ConditionReplacesIdle).Status == corev1.ConditionTrue
}

// findReplacements matches each departure with one new pod of the same controller.
func (r *pass) findReplacements() {
	for uid, d := range r.departures {
		pod := r.podOf(d.Namespace, d.Name, uid)
		if pod == nil && d.gone.IsZero() {
			d.gone = r.Now
		}
		if pod != nil && pod.DeletionTimestamp == nil || pod == nil && r.Now.Sub(d.gone) > d.replacedWithin {
			delete(r.departures, uid)
		}
	}
	for _, held := range r.allHolds() {
		for _, v := range held.Victims {
			if v.OwnerUID != "" && (v.Reason == v1alpha2.VictimIdle || v.Reason == v1alpha2.VictimMoved) {
				r.noteDeparture(held, v)
			}
		}
	}
	for _, d := range slices.SortedFunc(maps.Values(r.departures), func(a, b *departure) int { return cmp.Compare(a.UID, b.UID) }) {
		if pod := r.podOf(d.Namespace, d.Name, d.UID); d.replacement != "" || pod != nil && pod.DeletionTimestamp == nil {
			continue
		}
		// Creation times are in whole seconds.
		if i := slices.IndexFunc(r.Waiting, func(pod *Pod) bool {
			return pod.owner == d.OwnerUID && r.replaces[pod.UID] == "" && d.evicted.Sub(pod.CreationTimestamp.Time) < time.Second
		}); i >= 0 {
			d.replacement, r.replaces[r.Waiting[i].UID] = r.Waiting[i].UID, d.Reason
		}
	}
}

func (r *pass) noteDeparture(held *hold, listed v1alpha2.Victim) {
	pod, d := r.podOf(listed.Namespace, listed.Name, listed.UID), r.departures[listed.UID]
	switch {
	case d == nil && pod == nil:
		// It has gone before this leader came.
		d = &departure{Victim: listed, evicted: r.Now.Add(-replicaReplacedWithin), gone: r.Now, replacedWithin: replicaReplacedWithin}
	case d == nil:
		v, _ := r.now.nodes[held.node].victimOf(pod)
		d = &departure{Victim: listed, hold: held.key, charges: chargesOf(v.devices), size: v.size, evicted: r.Now, replacedWithin: replicaReplacedWithin}
		if pod.service == "" {
			d.replacedWithin = otherReplacedWithin
		}
	}
	if pod != nil && pod.DeletionTimestamp != nil && pod.DeletionTimestamp.Add(-pod.grace).Before(d.evicted) {
		d.evicted = pod.DeletionTimestamp.Add(-pod.grace)
	}
	r.departures[listed.UID] = d
}

// keepQuotaForMoves promises what a moved pod had to its replacement, until that can have its turn.
func (r *pass) keepQuotaForMoves(ctx context.Context) {
	for _, d := range r.departures {
		l, until := r.lines[d.Namespace], d.gone.Add(vacantFor)
		if l == nil || d.Reason != v1alpha2.VictimMoved || !r.Now.Before(until) {
			continue
		}
		if d.replacement == "" || slices.ContainsFunc(r.Waiting, func(pod *Pod) bool {
			if pod.UID != d.replacement {
				return false
			}
			w, _ := r.wantOf(ctx, pod)
			return w == nil
		}) {
			l.promised.Add(d.charges...)
			r.againAt(until)
		}
	}
}

// departureOf returns nil unless the pod is a replacement.
func (r *pass) departureOf(pod *Pod) *departure {
	for _, d := range r.departures {
		if d.replacement == pod.UID {
			return d
		}
	}
	return nil
}

// largestFirst is the order in which the places of moved pods were worked out.
func (r *pass) largestFirst(a, b *Pod) int {
	return cmp.Or(cmp.Compare(r.replacedSize(b), r.replacedSize(a)), inLine(a, b))
}

func (r *pass) replacedSize(pod *Pod) float64 { return cmp.Or(r.departureOf(pod), &departure{}).size }

// isEarly reports whether the replacement of a moved pod is better planned later. Its place may need the CPU, the
// ports or the quota of the pod that it replaces.
func (r *pass) isEarly(pod *Pod, c choice) bool {
	return r.awaitsLarger(pod) || (!c.admitted || r.now.nodes[c.node].opens(c.devices) > 0) && r.awaitsItsVictim(pod)
}

// awaitsLarger reports whether a replacement might take the place of a larger one that is still to come.
func (r *pass) awaitsLarger(pod *Pod) bool {
	own := r.departureOf(pod)
	for _, d := range r.departures {
		if own == nil || d.hold != own.hold || d.size <= own.size || d.replacement != "" && r.plans[d.replacement] == nil && !r.isUnplanned(d.replacement) {
			continue
		} else if r.plans[d.replacement] != nil {
			// Within a node it is the scheduler's order that counts.
			return true
		}
		if victim := r.podOf(d.Namespace, d.Name, d.UID); victim != nil && r.isEnding(victim) {
			return true
		} else if until := d.gone.Add(vacantFor); r.Now.Before(until) {
			r.againAt(until)
			return true
		}
	}
	return false
}

// awaitsItsVictim reports whether the pod that another replaces is still ending.
func (r *pass) awaitsItsVictim(pod *Pod) bool {
	for _, d := range r.departures {
		if victim := r.podOf(d.Namespace, d.Name, d.UID); d.OwnerUID == pod.owner && victim != nil && r.isEnding(victim) {
			return true
		}
	}
	return false
}
