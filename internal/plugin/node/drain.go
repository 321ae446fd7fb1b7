package node

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Drain returns once nothing of ours is left on the GPUs that no claim holds, and no CDI spec of an
// unknown claim. From the call until ctx ends, VFs do not linger and nothing is made in advance. It
// needs Run.
func (n *Node) Drain(ctx context.Context) error {
	n.countDrains(1)
	context.AfterFunc(ctx, func() { n.countDrains(-1) })
	return n.await(ctx, func() error {
		left := sets.New[string]()
		for gpu := range n.state.VFs {
			if n.goals[gpu].count == 0 {
				left.Insert(gpu)
			}
		}
		for gpu := range n.state.Rebound {
			if n.goals[gpu].vm == "" {
				left.Insert(gpu)
			}
		}
		if len(left) > 0 {
			gpu := sets.List(left)[0]
			return n.withCause(gpu, fmt.Errorf("GPU %s is not cleared yet", gpu))
		}
		return n.removeStraySpecs()
	})
}

func (n *Node) countDrains(change int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.drains += change
	// This makes the workers look again.
	n.scans++
	n.announce()
}
