package node

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/hang"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
)

// hangTime is well above what the slowest change to a GPU takes.
const hangTime = 2 * time.Minute

// watch reports a pass that hangs in the kernel as a failure of its GPU, so that the claims which
// wait for it can go elsewhere. The pass calls the result when it is over.
func (n *Node) watch(ctx context.Context, gpu string) context.CancelFunc {
	ctx, over := context.WithCancel(ctx)
	timer := n.config.Clock.NewTimer(hangTime)
	go func() {
		defer timer.Stop()
		select {
		case <-timer.C():
		case <-ctx.Done():
			return
		}
		cause := fmt.Errorf("%w, and has not for %s", hang.ErrNoAnswer, hangTime)
		n.config.Warn(ReasonChangeFailed, fmt.Sprintf("GPU %s: %v", gpu, cause))
		_ = n.await(ctx, func() error {
			if ctx.Err() == nil {
				n.failures[gpu] = cause
				n.setFailed(gpu, n.goals[gpu], func(checkpoint.Tenancy) bool { return true })
			}
			return cause
		})
	}()
	return over
}

// setFailed lists the claims on a GPU whose VFs are not ready and for which hope is lost. It needs
// the lock.
func (n *Node) setFailed(gpu string, g goal, hopeless func(checkpoint.Tenancy) bool) {
	failed := map[string]error{}
	for index, tenancy := range g.tenancies {
		if n.state.VFs[gpu].Slots[index] != (checkpoint.Slot{Tenancy: tenancy, Ready: true}) && hopeless(tenancy) {
			failed[tenancy.Claim] = n.failures[gpu]
		}
	}
	if !maps.EqualFunc(failed, n.failedClaims[gpu], func(a, b error) bool { return a.Error() == b.Error() }) {
		n.failedClaims[gpu] = failed
		n.announce()
	}
}
