package node

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Drain ends the lingering of VFs, and returns once nothing of ours is left on the GPUs that no
// claim needs.
func (n *Node) Drain(ctx context.Context) error {
	n.countDrains(1)
	defer n.countDrains(-1)
	if err := n.repairSpecs(); err != nil {
		return err
	}
	return n.await(ctx, func() error {
		if left := sets.KeySet(n.state.VFs).Union(sets.KeySet(n.state.Rebound)).Difference(sets.KeySet(n.goals)); len(left) > 0 {
			return fmt.Errorf("GPUs %v are not cleared yet", sets.List(left))
		}
		return nil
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
