package plan

import (
	"cmp"
	"context"
	"slices"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// grounds is the rule for who may be a victim.
type grounds int

const (
	// byPriority allows idle pods, and those of lower priority.
	byPriority grounds = iota
	// byGuarantee also allows the pods that other namespaces have borrowed for.
	byGuarantee
	// byMoving allows only pods that have another place.
	byMoving
)

// rank is lower for the victims that are taken first.
type rank struct {
	tier int
	// over is how far a borrower's namespace is over its guarantee.
	over     float64
	priority int32
}

// The tiers of a rank. The first is that of no victim at all.
const (
	tierIdle = iota + 1
	tierBorrowed
	tierOutranked
	tierMoved
)

func compareRanks(a, b rank) int {
	return cmp.Or(cmp.Compare(a.tier, b.tier), cmp.Compare(b.over, a.over), cmp.Compare(a.priority, b.priority))
}

// ranksOf has each rank of some victims once, from the lowest.
func ranksOf(victims []victim) (ranks []rank) {
	for _, v := range victims {
		ranks = append(ranks, v.rank)
	}
	slices.SortFunc(ranks, compareRanks)
	return slices.Compact(ranks)
}

// mayHaveVictims is false where no search is needed to tell that a pod has none.
func (r *pass) mayHaveVictims(pod *Pod) bool {
	return (pod.Priority > r.lowest || len(r.idle) > 0 || r.Compacts || r.guaranteeOf(pod.Namespace).Exists()) && !r.replacesIdle(pod)
}

// groundsFor returns those to try for a pod, in their order.
func (r *pass) groundsFor(pod *Pod, d *demand) (all []grounds) {
	if guarantee := r.guaranteeOf(pod.Namespace); guarantee.Exists() && guarantee.HasRoom(r.later.accounts[pod.Namespace].Total(), r.least(d)) {
		all = append(all, byGuarantee)
	}
	if pod.Priority > r.lowest || len(r.idle) > 0 {
		all = append(all, byPriority)
	}
	if r.Compacts && !r.isCompacting() {
		all = append(all, byMoving)
	}
	return all
}

// mayTake is a quick first look at a pod.
func (s *search) mayTake(pod *Pod) bool {
	if s.grounds == byMoving {
		return pod.movable != nil && (s.anyPriority || pod.Priority <= s.pod.Priority)
	}
	return pod.Priority < s.pod.Priority || s.idle.Has(pod.UID) || s.grounds == byGuarantee && pod.Namespace != s.pod.Namespace
}

// judge gives a victim its reason and its rank, or reports that it may not be taken.
func (s *search) judge(ctx context.Context, n *node, v victim) (_ victim, may bool) {
	switch {
	case s.grounds == byMoving:
		v.Reason, v.rank = v1alpha2.VictimMoved, rank{tier: tierMoved}
		return v, s.hasOtherPlace(ctx, n, v)
	case s.idle.Has(v.UID):
		v.Reason, v.rank = v1alpha2.VictimIdle, rank{tier: tierIdle, priority: v.Priority}
		return v, true
	case s.grounds == byGuarantee && v.Namespace != s.pod.Namespace && len(v.devices) > 0:
		over := s.guaranteeOf(v.Namespace).Over(s.later.kept[v.Namespace].Total(), *s.fleet)
		v.Reason, v.rank = v1alpha2.VictimReclaimed, rank{tierBorrowed, over, v.Priority}
	case v.Priority < s.pod.Priority:
		v = v.outranked()
	default:
		return v, false
	}
	return v, s.keepGuarantees([]victim{v}, s.pod)
}

func (v victim) outranked() victim {
	v.Reason, v.rank = v1alpha2.VictimPreempted, rank{tier: tierOutranked, priority: v.Priority}
	return v
}

// stillGiveWay checks the grounds of a hold's victims again, since time passes before it takes effect. Once
// some are ending it stops only for a pod that is at work again, or has lost its other place.
func (r *pass) stillGiveWay(ctx context.Context, held *hold, w *want, devices []device) bool {
	var moved []victim
	for _, listed := range held.toEvict() {
		i, found := r.indexOf(listed.Node)
		if !found || listed.protected || listed.Reason == v1alpha2.VictimIdle && !r.idle.Has(listed.UID) {
			return false
		}
		v, _ := r.now.nodes[i].victimOf(listed.Pod)
		switch v.Reason = listed.Reason; {
		case v.Reason == v1alpha2.VictimMoved:
			moved = append(moved, v)
		case held.isUnderWay():
		case v.Reason == v1alpha2.VictimPreempted && v.Priority >= held.pod.Priority,
			v.Reason == v1alpha2.VictimReclaimed && !r.isWithinGuarantee(held.Namespace, devices),
			r.fleet != nil && r.isProtected(v, held.pod):
			return false
		}
	}
	return len(moved) == 0 || r.rehouse(ctx, &eviction{node: held.node, victims: moved, devices: devices}, w, held.GPUs) != nil
}
