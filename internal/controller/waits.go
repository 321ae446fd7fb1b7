package controller

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/metrics"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// waits times each claim from the first look at its allocation to its reservation.
type waits struct {
	mu sync.Mutex
	// byNode is by node, then by claim UID.
	byNode map[string]map[string]wait
}

type wait struct {
	since   time.Time
	refused bool
}

// noteWaits takes a pass over a node, which began at the given time and whose write has ended with err.
// It returns the claims whose refusal may pass by itself, and so is not worth telling yet: the ledger
// lags behind a pod's end, and more so while one plugin takes over from another.
func (l *ledgers) noteWaits(node string, began time.Time, state *v1alpha2.GpuAllocationState, claims []ledger.Claim, decision ledger.Decision, err error) (passing sets.Set[string]) {
	l.waits.mu.Lock()
	defer l.waits.mu.Unlock()
	if err != nil && !isStale(err) {
		l.operations.Failed(metrics.Reserve)
	}
	waiting, passing := map[string]wait{}, sets.New[string]()
	for _, claim := range claims {
		if _, reserved := state.Spec.AllocatedClaims[claim.UID]; reserved {
			continue
		}
		w := l.waits.byNode[node][claim.UID]
		w.since = cmp.Or(w.since, began)
		switch refused := decision.Refused[claim.UID] != nil; {
		case !refused && err == nil:
			l.operations.Succeeded(metrics.Reserve, l.Clock.Since(w.since))
			continue
		case refused && mayPass(decision.Refused[claim.UID]) && began.Sub(w.since) < l.StrandedAfter:
			passing.Insert(claim.UID)
		case refused && !w.refused:
			w.refused = true
			l.operations.Failed(metrics.Reserve)
		}
		waiting[claim.UID] = w
	}
	delete(l.waits.byNode, node)
	if len(waiting) > 0 {
		l.waits.byNode[node] = waiting
	}
	return passing
}

func mayPass(refusal error) bool {
	return slices.Contains([]string{reasonUnavailable, names.ReasonNodeNotReady}, reasonOf(refusal))
}
