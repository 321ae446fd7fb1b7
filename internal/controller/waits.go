package controller

import (
	"cmp"
	"sync"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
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
func (l *ledgers) noteWaits(node string, began time.Time, state *v1alpha2.GpuAllocationState, claims []ledger.Claim, decision ledger.Decision, err error) {
	l.waits.mu.Lock()
	defer l.waits.mu.Unlock()
	if err != nil && !isStale(err) {
		l.operations.Failed(metrics.Reserve)
	}
	waiting := map[string]wait{}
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
}
