package quota

import (
	"maps"
	"slices"
	"strings"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// GPU names a physical GPU.
type GPU struct{ Node, UID string }

// Charge is what one allocated device costs. Its Amounts leave out GPUs, which depend on what else is held.
type Charge struct {
	GPU     GPU
	Amounts Amounts
}

// Account is what a namespace holds. The zero value is empty.
type Account struct {
	total Amounts
	// devices counts those on each GPU.
	devices map[GPU]int
}

// Total returns what is held.
func (a *Account) Total() Amounts {
	total := a.total
	total[GPUs] = int64(len(a.devices))
	return total
}

// Add books some charges.
func (a *Account) Add(charges ...Charge) {
	if a.devices == nil {
		a.devices = map[GPU]int{}
	}
	for _, charge := range charges {
		a.total = a.total.Plus(1, charge.Amounts)
		a.devices[charge.GPU]++
	}
}

// Remove takes back what Add has booked.
func (a *Account) Remove(charges ...Charge) {
	for _, charge := range charges {
		a.total = a.total.Plus(-1, charge.Amounts)
		if a.devices[charge.GPU]--; a.devices[charge.GPU] == 0 {
			delete(a.devices, charge.GPU)
		}
	}
}

// Clone returns an account that can be changed apart.
func (a *Account) Clone() *Account { return &Account{a.total, maps.Clone(a.devices)} }

// Cost returns by how much some charges would raise the total.
func (a *Account) Cost(charges []Charge) (cost Amounts) {
	for i, charge := range charges {
		cost = cost.Plus(1, charge.Amounts)
		if a.devices[charge.GPU] == 0 && !slices.ContainsFunc(charges[:i], func(earlier Charge) bool { return earlier.GPU == charge.GPU }) {
			cost[GPUs]++
		}
	}
	return cost
}

// Shortage is a quota that has no room.
type Shortage struct {
	Quota *v1alpha2.GpuQuota
	// Requested has the cost of the resources that are short, and 0 for the others.
	Requested Amounts
}

func (s Shortage) String() string {
	var requested []string
	for r, amount := range s.Requested {
		if amount > 0 {
			requested = append(requested, Resource(r).String()+"="+Resource(r).Format(amount))
		}
	}
	return "exceeded GpuQuota " + s.Quota.Name + ", requested: " + strings.Join(requested, ",")
}

// Lacks returns the first quota that has no room for a cost. A resource that it does not draw on may be
// over its limit.
func (a *Account) Lacks(quotas []*v1alpha2.GpuQuota, cost Amounts) (shortage Shortage, lacks bool) {
	used := a.Total()
	for _, shortage.Quota = range quotas {
		for r, amount := range excessOver(shortage.Quota, used, cost) {
			if amount > 0 {
				shortage.Requested[r], lacks = cost[r], true
			}
		}
		if lacks {
			return shortage, true
		}
	}
	return Shortage{}, false
}

// Fits reports whether all quotas have room for some charges.
func (a *Account) Fits(quotas []*v1alpha2.GpuQuota, charges []Charge) bool {
	_, lacks := a.Lacks(quotas, a.Cost(charges))
	return !lacks
}

// Excess returns by how much some charges would pass the quotas.
func (a *Account) Excess(quotas []*v1alpha2.GpuQuota, charges []Charge) (excess Amounts) {
	used, cost := a.Total(), a.Cost(charges)
	for _, object := range quotas {
		for r, amount := range excessOver(object, used, cost) {
			excess[r] = max(excess[r], amount)
		}
	}
	return excess
}

func excessOver(object *v1alpha2.GpuQuota, used, cost Amounts) (excess Amounts) {
	for r, limit := range Limits(object) {
		if limit != NoLimit && cost[r] > 0 {
			excess[r] = max(0, used[r]+cost[r]-limit)
		}
	}
	return excess
}

// Relief adds up the parts of an excess that taking back some charges would clear. Each device on a GPU
// counts for an equal part of it.
func (a *Account) Relief(excess Amounts, charges []Charge) (relief float64) {
	for r, amount := range excess {
		var freed float64
		for _, charge := range charges {
			if freed += float64(charge.Amounts[r]); Resource(r) == GPUs {
				freed += 1 / float64(max(1, a.devices[charge.GPU]))
			}
		}
		if amount > 0 {
			relief += min(1, freed/float64(amount))
		}
	}
	return relief
}
