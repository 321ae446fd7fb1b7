package reservation

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/controller/reconciler"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/metrics"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// perNode holds what one reconcile of a node leaves for the next.
type perNode[T any] struct{ nodes sync.Map }

func (p *perNode[T]) get(node, key string) T {
	stored, _ := p.nodes.Load(node)
	values, _ := stored.(map[string]T)
	return values[key]
}

func (p *perNode[T]) set(node string, values map[string]T) {
	if len(values) == 0 {
		p.nodes.Delete(node)
	} else {
		p.nodes.Store(node, values)
	}
}

// wait times a claim from the first look at its allocation to its reservation.
type wait struct {
	since   time.Time
	refused bool
}

// noteWaits takes a pass over a node, which began at the given time and whose write has ended with err.
// It returns the claims whose refusal may pass by itself, and so is not worth telling yet: the GpuAllocationState
// lags behind a pod's end, and more so while one plugin takes over from another. The planner admits an allocation
// only once it has seen it.
func (r *Reconciler) noteWaits(node string, began time.Time, state *v1alpha2.GpuAllocationState, claims []ledger.Claim, decision ledger.Decision, err error) (transient sets.Set[string]) {
	if err != nil && !reconciler.IsConflict(err) {
		r.Operations.Failed(metrics.Reserve)
	}
	waiting, transient := map[string]wait{}, sets.New[string]()
	for _, claim := range claims {
		if _, reserved := state.Spec.AllocatedClaims[claim.UID]; reserved && !isTransient(decision.Refused[claim.UID]) {
			continue
		}
		w := r.waiting.get(node, claim.UID)
		w.since = cmp.Or(w.since, began)
		switch refused := decision.Refused[claim.UID] != nil; {
		case !refused && err == nil:
			r.Operations.Succeeded(metrics.Reserve, r.Clock.Since(w.since))
			continue
		case refused && isTransient(decision.Refused[claim.UID]) && began.Sub(w.since) < r.StrandedAfter:
			transient.Insert(claim.UID)
		case refused && !w.refused:
			w.refused = true
			r.Operations.Failed(metrics.Reserve)
		}
		waiting[claim.UID] = w
	}
	r.waiting.set(node, waiting)
	return transient
}

// noteSeen starts the waits of claims whose pass is put off.
func (r *Reconciler) noteSeen(node string, now time.Time, state *v1alpha2.GpuAllocationState, claims []ledger.Claim) {
	waiting := map[string]wait{}
	for _, claim := range claims {
		w := r.waiting.get(node, claim.UID)
		if _, reserved := state.Spec.AllocatedClaims[claim.UID]; !reserved || !w.since.IsZero() {
			w.since = cmp.Or(w.since, now)
			waiting[claim.UID] = w
		}
	}
	r.waiting.set(node, waiting)
}

func isTransient(refusal error) bool {
	return slices.Contains([]string{reasonUnavailable, names.ReasonNodeNotReady, v1alpha2.ConditionQuotaExceeded}, reasonOf(refusal))
}
