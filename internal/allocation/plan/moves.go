package plan

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// trial is a pass in which some pods have been moved.
type trial struct {
	pass
	moves []move
	// openedGPUs counts the idle ones that they went to, and opensNode is true if one's whole node was idle.
	openedGPUs int
	opensNode  bool
}

type move struct {
	*replacement
	// node is an index of the nodes.
	node     int
	holdings []holding
}

// movesRetry is how often a search for moves that has failed is repeated, while the cluster changes.
const movesRetry = 10 * time.Second

// failure is when a search failed.
type failure struct {
	at         time.Time
	generation int
}

// movesFor is fewestMoves for the planner's own passes, which are many.
func (s *search) movesFor(ctx context.Context, w *want, wish *wishes) *eviction {
	like := likeness{demand: s.demand, namespace: s.pod.Namespace, constraints: w.constraints, priority: s.pod.Priority}
	isUsual := len(wish.near)+len(wish.avoided) == 0
	if last, failed := s.failedMoves[like]; failed && isUsual && s.Now.Before(last.at.Add(movesRetry)) {
		if last.generation != s.generation {
			s.againAt(last.at.Add(movesRetry))
		}
		return nil
	}
	e, _ := s.fewestMoves(ctx, w, wish)
	if e == nil && isUsual {
		s.failedMoves[like] = failure{s.Now, s.generation}
	}
	// Nobody is moved for a borrower that would be evicted at once.
	if e != nil && len(e.victims) > 0 && s.fleet != nil && s.hasRival(ctx, s.pod) && !s.isWithinGuarantee(s.pod.Namespace, e.devices) {
		return nil
	}
	return e
}

// fewestMoves returns nil unless the pod then runs, and each victim has another place.
func (s *search) fewestMoves(ctx context.Context, w *want, wish *wishes) (*eviction, *trial) {
	var found []*eviction
	for i, n := range s.later.nodes {
		if ctx.Err() == nil && n.canHold && wish.allows(n) {
			for _, e := range s.evictionsOn(ctx, n) {
				e.node, found = i, append(found, e)
			}
		}
	}
	slices.SortStableFunc(found, (*eviction).compare)
	for _, e := range found {
		if ctx.Err() != nil || !s.confirm(ctx, e) || s.mustWait(e) {
			continue
		}
		if t := s.rehouse(ctx, e, w, s.now.nodes[e.node].gpusOf(e.devices)); t != nil {
			return e, t
		}
	}
	return nil, nil
}

// rehouse places the replacements of an eviction's victims as they will be placed, the largest first and off some
// GPUs of their node. The winner may be nil. It returns nil if one has no place.
func (r *pass) rehouse(ctx context.Context, e *eviction, winner *want, held []string) *trial {
	t, home := r.newTrial(e, winner), r.now.nodes[e.node]
	t.vacating[e.node] = slices.Concat(t.vacating[e.node], held)
	for _, freed := range t.now.end(e.node, e.includes) {
		if l := t.lines[freed.namespace]; l != nil {
			l.promised.Remove(chargesOf(freed.devices)...)
		}
	}
	if winner != nil {
		delete(t.holds, winner.pod.UID)
		t.add(e.node, winner, e.devices)
	}
	for _, v := range slices.SortedStableFunc(slices.Values(e.victims), func(a, b victim) int { return cmp.Compare(b.size, a.size) }) {
		next := t.replacementOf(ctx, home, v.Pod)
		if next == nil {
			return nil
		}
		c := t.choose(ctx, next.demand, next.wish)
		if !c.admitted || t.now.nodes[c.node].notReady {
			return nil
		}
		n := t.now.nodes[c.node]
		t.openedGPUs, t.opensNode = t.openedGPUs+n.opens(c.devices), t.opensNode || n.isIdle()
		t.moves = append(t.moves, move{next, c.node, t.add(c.node, next.want, c.devices)})
	}
	return t
}

// newTrial copies what moving an eviction's victims changes.
func (r *pass) newTrial(e *eviction, winner *want) *trial {
	t := &trial{pass: *r}
	t.now = &world{slices.Clone(r.now.nodes), maps.Clone(r.now.accounts)}
	t.lines, t.holds, t.vacating = maps.Clone(r.lines), maps.Clone(r.holds), maps.Clone(r.vacating)
	namespaces := sets.New[string]()
	for _, held := range r.now.nodes[e.node].holdings {
		namespaces.Insert(held.namespace)
	}
	if winner != nil {
		namespaces.Insert(winner.pod.Namespace)
	}
	for namespace := range namespaces {
		if account := r.now.accounts[namespace]; account != nil {
			t.now.accounts[namespace] = account.Clone()
		}
		if l := r.lines[namespace]; l != nil {
			// A replacement has the first turn, whatever is promised to others.
			own := *l
			own.used, own.promised = t.now.accounts[namespace], l.used.Clone()
			t.lines[namespace] = &own
		}
	}
	return t
}

func (t *trial) add(node int, w *want, devices []device) []holding {
	holdings := w.holdingsOf(devices)
	t.now.add(node, w.pod, holdings)
	if l := t.lines[w.pod.Namespace]; l != nil {
		l.promised.Add(chargesOf(devices)...)
	}
	return holdings
}
