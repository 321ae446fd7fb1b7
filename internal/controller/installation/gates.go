package installation

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
)

// quietTime covers the second or so for which an API server still applies a policy that is deleted.
const quietTime = 5 * time.Second

// LiftGates frees the pods that wait for a planner which has gone.
type LiftGates struct {
	Clients   kube.Clients
	Clock     clock.PassiveClock
	Namespace string
	// Timeout is how long pods may keep their gate, or come with one.
	Timeout time.Duration
	// Job names the one that runs this, if any does.
	Job string
}

// Run returns once no pod has had the gate for some seconds.
func (l LiftGates) Run(ctx context.Context) error {
	if byHand, err := wasAppliedByHand(ctx, l.Clients, l.Namespace, l.Job); err != nil || byHand {
		return err
	}
	began := l.Clock.Now()
	quietSince := began
	return wait.PollUntilContextCancel(ctx, drainPoll, true, func(ctx context.Context) (done bool, _ error) {
		looked := l.Clock.Now()
		gated, err := l.Clients.LiftGates(ctx)
		if gated == 0 && err == nil {
			return looked.Sub(quietSince) >= quietTime, nil
		}
		if quietSince = l.Clock.Now(); looked.Sub(began) >= l.Timeout {
			return false, cmp.Or(err, fmt.Errorf("after %s, new pods still get the gate; delete MutatingAdmissionPolicy intel-gpu-dra-gate", l.Timeout))
		}
		return false, nil
	})
}
