package plan

import (
	"cmp"
	"context"
	"math/bits"
	"slices"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/quota"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// victim is a pod that may be evicted, with what that frees.
type victim struct {
	Victim
	rank    rank
	devices []device
	// size is in GPUs.
	size float64
	// gpu is that of its first device, or -1.
	gpu int
}

// search looks for a pod's cheapest victims.
type search struct {
	*pass
	pod     *Pod
	demand  *demand
	grounds grounds
	line    *line
	// steered is true if the pod can be kept off the GPUs for which its quotas have no room.
	steered bool
	// tooLate has the GPUs that are not to be counted on, by the index of their node.
	tooLate map[int][]string
	// own has the victims of the pod's namespace that free quota, and ranked has them in the order to take them.
	own    []victim
	ranked map[quota.Amounts][]victim
}

type searchKey struct {
	node     *node
	demand   *demand
	priority int32
}

func (r *pass) newSearch(ctx context.Context, w *want, d *demand, g grounds) *search {
	pod := w.pod
	s := &search{pass: r, pod: pod, demand: d, grounds: g, line: r.lines[pod.Namespace], steered: r.maySteer(w), ranked: map[quota.Amounts][]victim{}}
	if s.line == nil || g == byMoving {
		return s
	}
	for _, n := range r.later.nodes {
		for _, v := range s.victimsOn(ctx, n, func(other *Pod) bool { return other.Namespace == pod.Namespace }) {
			if v.gpu < 0 {
				continue
			}
			if s.own = append(s.own, v); v.Reason == v1alpha2.VictimIdle && v.Priority < pod.Priority {
				s.own = append(s.own, v.outranked())
			}
		}
	}
	return s
}

func (s *search) victimsOn(ctx context.Context, n *node, wanted func(*Pod) bool) (victims []victim) {
	for _, pod := range n.pods {
		if !wanted(pod) || !s.mayTake(pod) || !s.mayEvict(n, pod) {
			continue
		}
		v, frees := n.victimOf(pod)
		if !frees {
			continue
		}
		if v, may := s.judge(ctx, n, v); may {
			victims = append(victims, v)
		}
	}
	return victims
}

// mayEvict is false for a pod that is no victim on any grounds.
func (r *pass) mayEvict(n *node, pod *Pod) bool {
	return !pod.protected && pod.Node != "" && pod.DeletionTimestamp == nil && r.spared[pod.UID].IsZero() &&
		!slices.Contains(n.monitors, pod.UID) && r.later.withinBudgets([]*Pod{pod})
}

// victimOf reports that a pod frees nothing if it only shares its claims with others.
func (n *node) victimOf(pod *Pod) (_ victim, frees bool) {
	v, shares := victim{Victim: Victim{Pod: pod}, gpu: -1}, false
	for _, held := range n.holdings {
		if held.isOnlyFor(pod) {
			v.devices = append(v.devices, held.devices...)
		} else {
			shares = shares || slices.Contains(held.pods, pod.UID)
		}
	}
	for _, d := range v.devices {
		if d.offer >= 0 {
			v.size, v.gpu = v.size+n.offers[d.offer].part(d.taken), n.offers[d.offer].gpu
		}
	}
	return v, !shares || len(v.devices) > 0
}

// on returns the cheapest eviction after which the pod runs on a node, or nil.
func (s *search) on(ctx context.Context, n *node) *eviction {
	if s.line != nil {
		return s.cheapestWithQuota(ctx, n)
	} else if s.fleet != nil {
		// Who may go then depends on what each namespace holds elsewhere.
		return s.cheapest(ctx, n)
	}
	key := searchKey{n, s.demand, s.pod.Priority}
	e, known := s.later.searches[key]
	if !known {
		e = s.cheapest(ctx, n)
		s.later.searches[key] = e
	}
	return e
}

// cheapestWithQuota also tries the parts of the node that cost less quota than its first free GPU may.
func (s *search) cheapestWithQuota(ctx context.Context, n *node) *eviction {
	best := s.cheapest(ctx, n)
	if !s.steered || !n.canHold {
		return best
	}
	for _, others := range n.cheaperParts(s.later.accounts[s.pod.Namespace]) {
		part := *n
		part.load, part.options = n.blocking(others), nil
		if e := s.cheapest(ctx, &part); e != nil && (best == nil || e.compare(best) < 0) {
			best, e.avoided = e, others
		}
	}
	return best
}

func (s *search) cheapest(ctx context.Context, n *node) *eviction {
	if found := s.evictionsOn(ctx, n); len(found) > 0 {
		return slices.MinFunc(found, (*eviction).compare)
	}
	return nil
}

// evictionsOn returns some ways to make room on a node, with victims of the lowest rank that will do.
func (s *search) evictionsOn(ctx context.Context, n *node) (found []*eviction) {
	try := func(victims []victim, devices []device) {
		if e := s.withinQuota(n, victims, devices); e != nil && !s.forfeitsGuarantee(ctx, e) {
			found = append(found, e)
		}
	}
	if devices := s.fit(ctx, n, n.load); devices != nil {
		try(nil, devices)
		return found
	}
	victims := s.victimsOn(ctx, n, func(*Pod) bool { return true })
	for _, highest := range ranksOf(victims) {
		pool := slices.DeleteFunc(slices.Clone(victims), func(v victim) bool { return compareRanks(v.rank, highest) > 0 })
		emptied := n.clone()
		for _, v := range pool {
			emptied = v.move(n, emptied, -1)
		}
		devices := s.fit(ctx, n, emptied)
		if devices == nil {
			continue
		}
		for _, order := range s.orders(n, pool) {
			try(s.reprieve(ctx, n, order, emptied.clone(), devices))
		}
		if len(found) > 0 {
			break
		}
	}
	return found
}

// move puts a victim back, or with a factor of -1 takes it off.
func (v victim) move(n *node, l load, factor int) load {
	l.take(n.hardware, factor, v.devices...)
	l.free = l.free.plus(int64(-factor), v.requests)
	return l
}

func (s *search) fit(ctx context.Context, n *node, l load) []device {
	if devices, possible := n.estimate(s.demand, l); !possible || devices != nil && s.demand.simple {
		return devices
	}
	return s.surely(ctx, n.hardware, s.demand, l)
}

// reprieve puts back, in their order, the victims beside which the pod still fits, as the scheduler does. First
// come as many of each namespace as its guarantee protects.
func (s *search) reprieve(ctx context.Context, n *node, order []victim, l load, devices []device) (needed []victim, _ []device) {
	putBack := func(v victim) bool {
		l = v.move(n, l, 1)
		beside := s.fit(ctx, n, l)
		if beside == nil {
			l = v.move(n, l, -1)
			return false
		}
		devices = beside
		return true
	}
	needed = slices.Clone(order)
	if s.fleet != nil {
		s.later.keep(-1, needed...)
		needed = slices.DeleteFunc(needed, func(v victim) bool {
			spared := s.isProtected(v, s.pod) && putBack(v)
			if spared {
				s.later.keep(1, v)
			}
			return spared
		})
		s.later.keep(1, needed...)
	}
	needed = slices.DeleteFunc(needed, putBack)
	return needed, devices
}

// orders returns some orders in which to reprieve. Crowded GPUs and small pods go first, which leaves few
// victims. Each further order keeps one group for last, to see whether the room is best taken from that.
func (s *search) orders(n *node, pool []victim) [][]victim {
	crowd := func(v victim) int {
		if v.gpu < 0 {
			return len(pool) + 1
		}
		return n.uses[v.gpu].allocations
	}
	slices.SortFunc(pool, func(a, b victim) int {
		return cmp.Or(cmp.Compare(crowd(b), crowd(a)), cmp.Compare(a.size, b.size), cmp.Compare(a.requests.milliCPU, b.requests.milliCPU), compareRanks(b.rank, a.rank), inLine(a.Pod, b.Pod))
	})
	groups := []func(victim) bool{
		func(v victim) bool { return s.line != nil && v.Namespace == s.pod.Namespace },
		func(v victim) bool { return len(s.later.budgetsOf(v.Pod)) == 0 },
	}
	for gpu := -1; gpu < len(n.gpus); gpu++ {
		groups = append(groups, func(v victim) bool { return v.gpu == gpu })
	}
	// Moves that an admin has asked for are worth a look at each set of as many GPUs as the pod needs.
	if count := s.demand.requests[0].ways[0].count; s.anyPriority && count > 1 && len(n.gpus) <= 8 {
		for set := range uint(1) << len(n.gpus) {
			if bits.OnesCount(set) == count {
				groups = append(groups, func(v victim) bool { return v.gpu >= 0 && set>>v.gpu&1 == 1 })
			}
		}
	}
	orders := [][]victim{pool}
	for _, isLast := range groups {
		var first, last []victim
		for _, v := range pool {
			if isLast(v) {
				last = append(last, v)
			} else {
				first = append(first, v)
			}
		}
		if len(first) > 0 && len(last) > 0 {
			orders = append(orders, append(first, last...))
		}
	}
	return orders
}
