package plan

import (
	"cmp"
	"slices"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/quota"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// withinQuota adds the victims without which the pod's quotas would have no room. It returns nil if none would
// do, or if a budget or a guarantee forbids them.
func (s *search) withinQuota(n *node, victims []victim, devices []device) *eviction {
	e := &eviction{victims: victims, devices: devices}
	if !s.later.withinBudgets(e.pods()) || !s.keepGuarantees(victims, s.pod) {
		return nil
	} else if s.line == nil {
		return e
	}
	account, charges := s.later.accounts[s.pod.Namespace], chargesOf(devices)
	// A pod that is moved frees no quota.
	own := slices.DeleteFunc(slices.Clone(victims), func(v victim) bool { return v.Namespace != s.pod.Namespace || s.grounds == byMoving })
	defer release(account, own)()
	if e.has(v1alpha2.VictimReclaimed) && !s.line.guarantee.Covers(account, charges) {
		return nil
	} else if s.line.hasRoom(account, charges) {
		return e
	}
	for _, highest := range ranksOf(s.own) {
		// Only the plugin that publishes the hold vouches that its word on idle pods is current.
		allowed := func(v victim) bool {
			return compareRanks(v.rank, highest) <= 0 && (v.Reason != v1alpha2.VictimIdle || v.Node == n.name)
		}
		if more := s.freeQuota(account, charges, e, allowed); more != nil {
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
			return cmp.Or(cmp.Compare(relief[b.Pod], relief[a.Pod]), inLine(b.Pod, a.Pod), compareRanks(a.rank, b.rank))
		})
	}
	return s.ranked[excess]
}

// freeQuota takes pods that are allowed until there is room, and then reprieves those that it can.
func (s *search) freeQuota(account *quota.Account, charges []quota.Charge, e *eviction, allowed func(victim) bool) (needed []victim) {
	var taken []victim
	pods := e.pods()
	for _, v := range s.rankedFor(account, charges) {
		if s.line.hasRoom(account, charges) {
			break
		}
		if allowed(v) && !slices.Contains(pods, v.Pod) && s.later.withinBudgets(append(slices.Clip(pods), v.Pod)) {
			account.Remove(chargesOf(v.devices)...)
			taken, pods = append(taken, v), append(pods, v.Pod)
		}
	}
	enough := s.line.hasRoom(account, charges)
	for _, v := range slices.Backward(taken) {
		if account.Add(chargesOf(v.devices)...); enough && !s.line.hasRoom(account, charges) {
			account.Remove(chargesOf(v.devices)...)
			needed = append(needed, v)
		}
	}
	for _, v := range needed {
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
