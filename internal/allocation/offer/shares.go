package offer

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

// Each share costs every other pod of its node a little time, and room in the GpuAllocationState.
const (
	sharesPerGPU  = 128
	sharesPerNode = 256
)

// leastUnbookedMiB is what must be left of a GPU's memory for a share that names none.
const leastUnbookedMiB = 512

// ConsumableShares makes a claim that names no mode a share, as the setting of that name does in Intel's
// driver. It is a number of shares for each GPU, or one of the constants. Empty is off.
type ConsumableShares string

const (
	// Unlimited has a claim book nothing that it does not name.
	Unlimited ConsumableShares = "unlimited"
	// ByMemory has a claim book all of a GPU's memory, unless it names less.
	ByMemory ConsumableShares = "memory"
)

func (c ConsumableShares) count() uint64 {
	count, _ := strconv.ParseUint(string(c), 10, 64)
	return count
}

func (c *ConsumableShares) String() string { return string(*c) }

// Type implements pflag.Value.
func (*ConsumableShares) Type() string { return "string" }

// Set implements pflag.Value.
func (c *ConsumableShares) Set(text string) error {
	switch *c = ConsumableShares(strings.ToLower(text)); {
	case *c == "disabled":
		*c = ""
	case *c != Unlimited && *c != ByMemory && (c.count() == 0 || c.count() > sriov.Millicores):
		return errors.New("it must be disabled, unlimited, memory, or a number from 1 to 1000")
	}
	return nil
}

// addShared leaves MaxShares at 0 unless the admin has chosen a number.
func (b *builder) addShared(memory uint64) {
	shared := Offer{Mode: v1alpha2.ModeShared, MaxShares: cmp.Or(b.config.MaxShares, b.features.ConsumableShares.count())}
	shared.MemoryMiB, shared.Millicores = shareRanges(min(memory, cmp.Or(b.config.MemoryBudgetMiB, memory)), b.gpu.Millicores)
	if count := min(b.config.SharedDevNum, b.gpu.Millicores); count > 1 {
		b.gpu.SharedDevNum, shared = count, inParts(shared, count)
	}
	b.add("-shared", shared)
}

// limitShares gives the default limit to the offers that have none. Kubernetes has no capacity that
// spans devices, so the node's limit is divided between its GPUs.
func (s Set) limitShares() {
	shared := slices.DeleteFunc(slices.Collect(maps.Values(s)), func(gpu GPU) bool { return !slices.ContainsFunc(gpu.Offers, isShared) })
	for _, gpu := range shared {
		offer := &gpu.Offers[slices.IndexFunc(gpu.Offers, isShared)]
		offer.MaxShares = cmp.Or(offer.MaxShares, max(1, gpu.SharedDevNum, min(sharesPerGPU, sharesPerNode/uint64(len(shared)))))
	}
}

func isShared(offer Offer) bool { return offer.Mode == v1alpha2.ModeShared }
func isWhole(offer Offer) bool  { return offer.Mode == v1alpha2.ModeWhole }

// shareRanges has a share book at least a millicore: before 1.37, one that consumes nothing pays the
// counter again.
func shareRanges(memoryMiB, millicores uint64) (memory, time sriov.Range) {
	return sriov.Range{Total: memoryMiB, Max: memoryMiB, Step: 1}, sriov.Range{Total: millicores, Default: 1, Min: 1, Max: millicores, Step: 1}
}

// inParts lets just count shares of the default size fit. An extended resource can name no amount,
// so the default is all that sizes it.
func inParts(shared Offer, count uint64) Offer {
	shared.Millicores.Default = shared.Millicores.Total / count
	// Rounding down can leave room for more.
	if shared.Millicores.Total/shared.Millicores.Default > count {
		shared.MaxShares = min(cmp.Or(shared.MaxShares, count), count)
	}
	return shared
}

// defaultMode is shared only where Intel's driver would share too.
func (f Features) defaultMode(gpu GPU) v1alpha2.Mode {
	i := slices.IndexFunc(gpu.Offers, isShared)
	if i < 0 || !f.Sharing || f.ConsumableShares == "" || f.ConsumableShares == ByMemory && gpu.Offers[i].MemoryMiB.Total == 0 {
		return v1alpha2.ModeWhole
	}
	return v1alpha2.ModeShared
}

// FullyBooked returns the GPUs that have no memory to spare for a share that names none.
func (s Set) FullyBooked(usage map[string]Usage) sets.Set[string] {
	full := sets.New[string]()
	for uid, used := range usage {
		for _, offer := range s[uid].Offers {
			if isShared(offer) && used.MemoryMiB+min(leastUnbookedMiB, offer.MemoryMiB.Total/16) > offer.MemoryMiB.Total {
				full.Insert(uid)
			}
		}
	}
	return full
}

// defaultShareMemory is what the scheduler takes a share to need if it names no memory. On a GPU that is
// fully booked that is more than it has, which keeps such shares off it however they are asked for. Any
// less would be booked for good by a share that the scheduler places before the plugin has seen a claim end.
func (f Features) defaultShareMemory(shared Offer, fullyBooked bool) uint64 {
	switch {
	case f.ConsumableShares == ByMemory:
		return shared.MemoryMiB.Total
	case fullyBooked:
		return shared.MemoryMiB.Total + 1
	}
	return 0
}
