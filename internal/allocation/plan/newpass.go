package plan

import (
	"context"
	"iter"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// newPass takes stock of what is under way.
func (p *Planner) newPass(ctx context.Context, snapshot Snapshot) *pass {
	if !p.started {
		p.started = true
		p.learnFromNodes()
	}
	r := &pass{Planner: p, Snapshot: snapshot, now: &world{nodes: slices.Clone(p.nodes)}, plannedClaims: map[types.UID]string{}, lowest: math.MaxInt32, stuck: map[likeness]Decision{}}
	r.forgetPast()
	r.followPlans(ctx)
	r.findHolds()
	r.openLines()
	for _, n := range r.now.nodes {
		r.lowest, r.hasRepellers = min(r.lowest, n.lowest), r.hasRepellers || len(n.repellers) > 0
	}
	return r
}

// inTurn has some of the waiting pods by priority and then by age.
func (r *pass) inTurn(_ context.Context, takesPart func(*Pod) bool) iter.Seq[*Pod] {
	waiting := slices.DeleteFunc(slices.Clone(r.Waiting), func(pod *Pod) bool { return !takesPart(pod) })
	slices.SortFunc(waiting, inLine)
	return slices.Values(waiting)
}
