package usage

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// OveruseTracker finds the pods that stay over the memory of a share.
//
// Pods that have one share are judged together, and none is over while they all fit. Otherwise the
// largest are, as few as make the rest fit, and never one that keeps to an equal part. The shares
// of a GPU that name no memory count as one, of the size that nobody has booked.
type OveruseTracker struct {
	// After is how long a pod must be over in every scan.
	After time.Duration

	since    map[useKey]time.Time
	overuses map[useKey]Overuse
}

// Overuse says that a pod has stayed over a claim's memory. It does not change while that lasts.
type Overuse struct {
	Namespace, Pod, PodUID string
	ClaimUID, Cause        string
}

// charge is the least that a pod can be using of one share: what its other shares cannot hold.
type charge struct {
	use   *Use
	share allowance
	bytes uint64
}

// allowance is the memory of a share, which all its pods have together.
type allowance struct {
	Device
	bytes uint64
}

// Note sets Over in the uses. It returns the overuses that stand, and those of them that are new.
// unbookedMiB is by the UID of a GPU, and lacks those whose shares have no memory to divide.
func (t *OveruseTracker) Note(uses []Use, unbookedMiB map[string]uint64, now time.Time) (standing, news []Overuse) {
	since, overuses := map[useKey]time.Time{}, map[useKey]Overuse{}
	shares := chargesOf(uses, unbookedMiB)
	for _, id := range slices.Sorted(maps.Keys(shares)) {
		all := shares[id]
		slices.SortStableFunc(all, func(a, b charge) int { return cmp.Compare(b.bytes, a.bytes) })
		size, staying := all[0].share.bytes, slices.Clone(all)
		if together(all) <= size {
			continue
		}
		for _, c := range all {
			if c.bytes <= size/uint64(len(all)) {
				break
			}
			at := c.use.key()
			since[at] = cmp.Or(t.since[at], now)
			if now.Sub(since[at]) < t.After || together(staying) <= size {
				continue
			}
			staying = slices.DeleteFunc(staying, func(other charge) bool { return other.use == c.use })
			if c.use.Over {
				continue
			}
			overuse, known := t.overuses[at]
			if !known {
				overuse = c.overuse(all, t.After)
				news = append(news, overuse)
			}
			c.use.Over, overuses[at], standing = true, overuse, append(standing, overuse)
		}
	}
	t.since, t.overuses = since, overuses
	return standing, news
}

// chargesOf is by share. A pod that is leaving counts for nothing, or others would be blamed for it.
func chargesOf(uses []Use, unbookedMiB map[string]uint64) map[string][]charge {
	shares := map[string][]charge{}
	for i := range uses {
		use := &uses[i]
		if use.Mode != v1alpha2.ModeShared || use.MemoryBytes == nil || use.leaving {
			continue
		}
		var total uint64
		allowances := allowancesOf(use, unbookedMiB)
		for _, share := range allowances {
			total += share.bytes
		}
		for id, share := range allowances {
			shares[id] = append(shares[id], charge{use, share, *use.MemoryBytes - min(*use.MemoryBytes, total-share.bytes)})
		}
	}
	return shares
}

// allowancesOf is by an ID that is the same for all pods that have one. It is empty if the pod may use any amount.
func allowancesOf(use *Use, unbookedMiB map[string]uint64) map[string]allowance {
	allowances := map[string]allowance{}
	for _, share := range use.devices {
		switch unbooked, bounded := unbookedMiB[use.GPU]; {
		case !isUnsized(share):
			allowances[share.ID] = allowance{share, share.Memory << 20}
		case bounded:
			allowances[use.GPU] = allowance{share, unbooked << 20}
		default:
			return nil
		}
	}
	return allowances
}

// together counts once what the pods may have in common.
func together(charges []charge) uint64 {
	var private, shared uint64
	for _, c := range charges {
		common := min(c.bytes, c.use.memory.Shared)
		private, shared = private+c.bytes-common, max(shared, common)
	}
	return private + shared
}

func (c charge) overuse(all []charge, after time.Duration) Overuse {
	size := func(bytes uint64) string { return names.Size((bytes + 1<<20 - 1) >> 20) }
	cause := fmt.Sprintf("the pod uses %s of GPU %s", size(*c.use.MemoryBytes), c.use.Address)
	switch unsized := isUnsized(c.share.Device); {
	case unsized && len(all) > 1:
		cause += fmt.Sprintf(", and the %d pods whose shares name no memory use %s of the %s that nobody has booked", len(all), size(together(all)), size(c.share.bytes))
	case unsized:
		cause += fmt.Sprintf(", and its share names no memory, so it may use only the %s that nobody has booked", size(c.share.bytes))
	case len(all) > 1:
		cause += fmt.Sprintf(", and the %d pods of its share use %s of %s", len(all), size(together(all)), size(c.share.bytes))
	default:
		cause += " and asked for " + size(cmp.Or(c.use.AskedMemoryBytes, c.share.bytes))
	}
	return Overuse{
		Namespace: c.use.Namespace, Pod: c.use.Pod, PodUID: c.use.PodUID, ClaimUID: c.share.ClaimUID,
		Cause: fmt.Sprintf("claim %s has been over its memory for %s: %s", c.share.ClaimName, after, cause),
	}
}
