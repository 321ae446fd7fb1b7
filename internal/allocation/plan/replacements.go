package plan

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// ConditionReplacesIdle is True on a pod that was made for one that was evicted for being idle. It evicts nobody
// and has the last turn, or it would take the room back only to leave it idle again.
const ConditionReplacesIdle = v1alpha2.GroupName + "/ReplacesIdlePod"

// replacedWithin is how long after a victim has gone a new pod of its controller is taken for its replacement.
const replacedWithin = time.Minute

// departure is a victim that was idle, or is being moved.
type departure struct {
	Victim
	// evicted is about when that was, and gone when it was first missed.
	evicted, gone time.Time
	replacement   types.UID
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
		if pod != nil && pod.DeletionTimestamp == nil || pod == nil && r.Now.Sub(d.gone) > replacedWithin {
			delete(r.departures, uid)
		}
	}
	for _, held := range r.allHolds() {
		for _, v := range held.victims {
			if r.departures[v.UID] == nil && v.owner != "" && (v.Reason == v1alpha2.VictimIdle || v.Reason == v1alpha2.VictimMoved) {
				r.departures[v.UID] = &departure{Victim: v, evicted: r.Now}
			}
			if d := r.departures[v.UID]; d != nil && v.DeletionTimestamp != nil && v.DeletionTimestamp.Add(-v.grace).Before(d.evicted) {
				d.evicted = v.DeletionTimestamp.Add(-v.grace)
			}
		}
	}
	for _, d := range slices.SortedFunc(maps.Values(r.departures), func(a, b *departure) int { return cmp.Compare(a.UID, b.UID) }) {
		if pod := r.podOf(d.Namespace, d.Name, d.UID); d.replacement != "" || pod != nil && pod.DeletionTimestamp == nil {
			continue
		}
		// Creation times are in whole seconds.
		if i := slices.IndexFunc(r.Waiting, func(pod *Pod) bool {
			return pod.owner == d.owner && r.replaces[pod.UID] == "" && d.evicted.Sub(pod.CreationTimestamp.Time) < time.Second
		}); i >= 0 {
			d.replacement, r.replaces[r.Waiting[i].UID] = r.Waiting[i].UID, d.Reason
		}
	}
}
