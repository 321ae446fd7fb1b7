package quota

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// Guarantee is what a namespace can take back from borrowers. It has NoLimit for the amounts that it does not
// name. The zero value guarantees nothing.
type Guarantee Amounts

// GuaranteeOf takes the least of each amount that a namespace's quotas name.
func GuaranteeOf(quotas ...*v1alpha2.GpuQuota) Guarantee {
	unnamed := Guarantee{NoLimit, NoLimit, NoLimit, NoLimit}
	g := unnamed
	for _, object := range quotas {
		for r, amount := range Named(object.Spec.Guaranteed) {
			if amount != NoLimit && (g[r] == NoLimit || amount < g[r]) {
				g[r] = amount
			}
		}
	}
	if g == unnamed {
		return Guarantee{}
	}
	return g
}

// Exists is false for a namespace that is guaranteed nothing.
func (g Guarantee) Exists() bool { return g != Guarantee{} }

// Bounded limits the one of memory and millicores that is not named to what the GPUs have that the other amounts
// to. Shares that take much memory and little time could otherwise fill a fleet within a guarantee of one GPU's
// time. It takes the memory of the smallest and the largest GPU.
func (g Guarantee) Bounded(smallest, largest int64) Guarantee {
	const wholeTime, mostGPUs = 1000, 1 << 18
	gpus := func(amount, each int64) int64 { return min(mostGPUs, amount/each+min(1, amount%each)) }
	switch {
	case g[GPUs] != NoLimit || smallest == 0:
	case g[Memory] == NoLimit && g[Millicores] > 0:
		g[Memory] = gpus(g[Millicores], wholeTime) * largest
	case g[Millicores] == NoLimit && g[Memory] > 0:
		g[Millicores] = gpus(g[Memory], smallest) * wholeTime
	}
	return g
}

// Raised adds to the amounts that are named.
func (g Guarantee) Raised(by Amounts) Guarantee {
	for r, amount := range g {
		if amount > 0 {
			g[r] += min(by[r], math.MaxInt64-amount)
		}
	}
	return g
}

// IsKeptWithout reports whether an account still has all of a guaranteed amount that some charges drew on.
func (g Guarantee) IsKeptWithout(a *Account, charges []Charge) bool {
	used, cost := a.Total(), a.Cost(charges)
	for r, amount := range g {
		if amount != NoLimit && drawsOn(cost, r) && used[r] >= amount {
			return true
		}
	}
	return !g.names(cost)
}

// Covers reports whether some charges, on top of an account, are within the guarantee. A device that costs none
// of the named amounts never is, or a guarantee of VFs would cover any number of whole GPUs.
func (g Guarantee) Covers(a *Account, charges []Charge) bool {
	return !slices.ContainsFunc(charges, func(charge Charge) bool { return !g.names(charge.Amounts) }) && g.HasRoom(a.Total(), a.Cost(charges))
}

func (g Guarantee) names(cost Amounts) bool {
	for r, amount := range g {
		if amount > 0 && drawsOn(cost, r) {
			return true
		}
	}
	return false
}

// drawsOn knows that a device is on a GPU, also if the namespace is there already.
func drawsOn(cost Amounts, r int) bool { return cost[r] > 0 || Resource(r) == GPUs }

// HasRoom is Covers for a cost whose devices are not known yet.
func (g Guarantee) HasRoom(used, cost Amounts) bool {
	for r, amount := range g {
		if amount != NoLimit && drawsOn(cost, r) && used[r]+cost[r] > amount {
			return false
		}
	}
	return g.names(cost)
}

// Borrowed returns how far each named amount is over the guarantee, and NoLimit for the others.
func (g Guarantee) Borrowed(used Amounts) Amounts {
	for r, amount := range g {
		if used[r] = max(0, used[r]-amount); amount == NoLimit {
			used[r] = NoLimit
		}
	}
	return used
}

// Over returns the largest part of the fleet that is borrowed of any amount.
func (g Guarantee) Over(used, fleet Amounts) (part float64) {
	borrowed := g.Borrowed(used)
	if !g.Exists() {
		// A tiny share is not a GPU's worth.
		borrowed[VFs], borrowed[GPUs] = 0, 0
	} else if g[Memory] == NoLimit && g[Millicores] == NoLimit && g[GPUs] == NoLimit {
		borrowed[Millicores] = used[Millicores]
	}
	for r, amount := range borrowed {
		if fleet[r] > 0 {
			part = max(part, float64(amount)/float64(fleet[r]))
		}
	}
	return part
}

// Overcommitment says by what some guarantees add up to more than a fleet has, or returns "".
func Overcommitment(guarantees []Guarantee, fleet Amounts) string {
	var sum Amounts
	var part float64
	for _, g := range guarantees {
		for r, amount := range g {
			sum[r] += min(max(0, amount), math.MaxInt64-sum[r])
		}
		part += g.partOf(fleet)
	}
	var excess []string
	for i, amount := range sum {
		if r := Resource(i); amount > fleet[r] {
			excess = append(excess, fmt.Sprintf("%s %s of %s", r, r.Format(amount), r.Format(fleet[r])))
		}
	}
	// Guarantees in different amounts draw on the same GPUs.
	if len(excess) == 0 && part > 1+1e-9 {
		return fmt.Sprintf("%.0f%% of them", math.Ceil(100*part))
	}
	return strings.Join(excess, ", ")
}

// partOf returns how much of a fleet a namespace can fill within the guarantee.
func (g Guarantee) partOf(fleet Amounts) float64 {
	var parts []float64
	for r, amount := range g {
		if amount != NoLimit && Resource(r) != VFs && fleet[r] > 0 {
			parts = append(parts, float64(amount)/float64(fleet[r]))
		}
	}
	if len(parts) == 0 {
		return float64(max(0, g[VFs])) / float64(max(1, fleet[VFs]))
	}
	return slices.Min(parts)
}
