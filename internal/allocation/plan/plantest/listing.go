package plantest

import (
	"maps"
	"slices"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/plan"
)

// Listing returns what kubectl gpu would read of the cluster.
func (c *Cluster) Listing() *plan.Listing {
	l := &plan.Listing{
		Pods: slices.Collect(maps.Values(c.digests)), Claims: slices.Collect(maps.Values(c.Claims)), Classes: slices.Collect(maps.Values(c.Classes)),
		Quotas: c.Quotas, Budgets: c.Budgets,
	}
	for name, n := range c.Nodes {
		state := n.State.DeepCopy()
		state.Name = name
		l.Nodes, l.States, l.Slices = append(l.Nodes, n.Node), append(l.States, state), append(l.Slices, n.published()...)
	}
	return l
}
