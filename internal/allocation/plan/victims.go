package plan

import (
	"cmp"
	"context"
	"slices"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/quota"
)

// victim is a pod that may be evicted, with what that frees.
type victim struct {
	*Pod
	devices []device
	// size is in GPUs.
	size float64
	// gpu is that of its first device, or -1.
	gpu int
}

// search looks for a pod's cheapest victims.
type search struct {
	*pass
	pod    *Pod
	demand *demand
	line   *line
	// steered is true if the pod can be kept off the GPUs for which its quotas have no room.
	steered bool
	// own has the victims of the pod's namespace that free quota, and ranked has them in the order to take them.
	own    []victim
	ranked map[quota.Amounts][]victim
}

type searchKey struct {
	node     *node
	demand   *demand
	priority int32
}

func (r *pass) newSearch(w *want, d *demand) *search {
	pod := w.pod
	s := &search{pass: r, pod: pod, demand: d, line: r.lines[pod.Namespace], steered: r.maySteer(w), ranked: map[quota.Amounts][]victim{}}
	if s.line == nil {
		return s
	}
	for _, n := range r.later.nodes {
		if slices.ContainsFunc(n.holdings, func(held holding) bool { return held.namespace == pod.Namespace }) {
			s.own = append(s.own, slices.DeleteFunc(s.victimsOn(n), func(v victim) bool { return v.Namespace != pod.Namespace || v.gpu < 0 })...)
		}
	}
	return s
}

// victimsOn leaves out a pod that shares a claim, whose end would free nothing, and a monitor.
func (s *search) victimsOn(n *node) (victims []victim) {
	for _, pod := range n.pods {
		if pod.Priority >= s.pod.Priority || pod.protected || pod.Node == "" || pod.DeletionTimestamp != nil || !s.spared[pod.UID].IsZero() ||
			slices.Contains(n.monitors, pod.UID) || !s.later.withinBudgets([]*Pod{pod}) {
			continue
		}
		v, shares := victim{Pod: pod, gpu: -1}, false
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
		if !shares || len(v.devices) > 0 {
			victims = append(victims, v)
		}
	}
	return victims
}

// on returns the cheapest eviction after which the pod runs on a node, or nil.
func (s *search) on(ctx context.Context, n *node) *eviction {
	if s.line != nil {
		return s.cheapestWithQuota(ctx, n)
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

func (s *search) cheapest(ctx context.Context, n *node) (best *eviction) {
	if devices := s.fit(ctx, n, n.load); devices != nil {
		return s.withinQuota(nil, devices)
	}
	victims := s.victimsOn(n)
	var priorities []int32
	for _, v := range victims {
		priorities = append(priorities, v.Priority)
	}
	slices.Sort(priorities)
	for _, highest := range slices.Compact(priorities) {
		pool := slices.DeleteFunc(slices.Clone(victims), func(v victim) bool { return v.Priority > highest })
		emptied := n.clone()
		for _, v := range pool {
			emptied = v.move(n, emptied, -1)
		}
		devices := s.fit(ctx, n, emptied)
		if devices == nil {
			continue
		}
		for _, order := range s.orders(n, pool) {
			if e := s.withinQuota(s.reprieve(ctx, n, order, emptied.clone(), devices)); e != nil && (best == nil || e.compare(best) < 0) {
				best = e
			}
		}
		if best != nil {
			break
		}
	}
	return best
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

// reprieve puts back, in their order, the victims beside which the pod still fits, as the scheduler does.
func (s *search) reprieve(ctx context.Context, n *node, order []victim, l load, devices []device) (needed []victim, _ []device) {
	for _, v := range order {
		l = v.move(n, l, 1)
		if beside := s.fit(ctx, n, l); beside != nil {
			devices = beside
		} else {
			l, needed = v.move(n, l, -1), append(needed, v)
		}
	}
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
		return cmp.Or(cmp.Compare(crowd(b), crowd(a)), cmp.Compare(a.size, b.size), cmp.Compare(a.requests.milliCPU, b.requests.milliCPU), inLine(a.Pod, b.Pod))
	})
	groups := []func(victim) bool{
		func(v victim) bool { return s.line != nil && v.Namespace == s.pod.Namespace },
		func(v victim) bool { return len(s.later.budgetsOf(v.Pod)) == 0 },
	}
	for gpu := -1; gpu < len(n.gpus); gpu++ {
		groups = append(groups, func(v victim) bool { return v.gpu == gpu })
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

// withinQuota adds the victims without which the pod's quotas would have no room. It returns nil if none would
// do, or if a budget forbids them.
func (s *search) withinQuota(victims []victim, devices []device) *eviction {
	e := &eviction{devices: devices}
	for _, v := range victims {
		e.victims = append(e.victims, v.Pod)
	}
	if !s.later.withinBudgets(e.victims) {
		return nil
	} else if s.line == nil {
		return e
	}
	account, charges := s.later.accounts[s.pod.Namespace], chargesOf(devices)
	own := slices.DeleteFunc(slices.Clone(victims), func(v victim) bool { return v.Namespace != s.pod.Namespace })
	defer release(account, own)()
	if account.Fits(s.line.quotas, charges) {
		return e
	}
	var priorities []int32
	for _, v := range s.own {
		priorities = append(priorities, v.Priority)
	}
	slices.Sort(priorities)
	for _, highest := range slices.Compact(priorities) {
		if more := s.freeQuota(account, charges, e, highest); more != nil {
			e.victims = append(e.victims, more...)
			return e
		}
	}
	return nil
}

// rankedFor puts first the pods that free most of what is short, and then the youngest.
func (s *search) rankedFor(account *quota.Account, charges []quota.Charge) []victim {
	excess := account.Excess(s.line.quotas, charges)
	if s.ranked[excess] == nil {
		relief := map[*Pod]float64{}
		for _, v := range s.own {
			relief[v.Pod] = account.Relief(excess, chargesOf(v.devices))
		}
		s.ranked[excess] = slices.SortedFunc(slices.Values(s.own), func(a, b victim) int {
			return cmp.Or(cmp.Compare(relief[b.Pod], relief[a.Pod]), inLine(b.Pod, a.Pod))
		})
	}
	return s.ranked[excess]
}

// freeQuota takes pods up to a priority until there is room, and then reprieves those that it can.
func (s *search) freeQuota(account *quota.Account, charges []quota.Charge, e *eviction, highest int32) (needed []*Pod) {
	var taken []victim
	pods := slices.Clone(e.victims)
	for _, v := range s.rankedFor(account, charges) {
		if account.Fits(s.line.quotas, charges) {
			break
		}
		if v.Priority <= highest && !e.includes(v.UID) && s.later.withinBudgets(append(slices.Clip(pods), v.Pod)) {
			account.Remove(chargesOf(v.devices)...)
			taken, pods = append(taken, v), append(pods, v.Pod)
		}
	}
	enough := account.Fits(s.line.quotas, charges)
	var kept []victim
	for _, v := range slices.Backward(taken) {
		if account.Add(chargesOf(v.devices)...); enough && !account.Fits(s.line.quotas, charges) {
			account.Remove(chargesOf(v.devices)...)
			kept, needed = append(kept, v), append(needed, v.Pod)
		}
	}
	for _, v := range kept {
		account.Add(chargesOf(v.devices)...)
	}
	return needed
}

// release takes some victims out of an account, until undo is called.
func release(account *quota.Account, victims []victim) (undo func()) {
	var charges []quota.Charge
	for _, v := range victims {
		charges = append(charges, chargesOf(v.devices)...)
	}
	account.Remove(charges...)
	return func() { account.Add(charges...) }
}
