package offer

import (
	"cmp"
	"slices"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

// Policy orders GPUs. The scheduler takes the first offer that fits, so order is the only policy.
type Policy string

const (
	// Packed puts GPUs that are in use first, which keeps others whole.
	Packed Policy = "packed"
	// Balanced puts the emptiest GPUs first.
	Balanced Policy = "balanced"
)

// Usage is what claims hold of one GPU.
type Usage struct{ MemoryMiB, Millicores uint64 }

// listing is an offer with its GPU.
type listing struct {
	GPU
	offer Offer
}

func order(listings []listing, usage map[string]Usage, policy Policy) {
	// load is in thousandths of whichever resource is fuller.
	load := func(l listing) uint64 {
		used := usage[l.UID]
		return max(used.Millicores, used.MemoryMiB*1000/max(1, l.MemoryMiB))
	}
	slices.SortStableFunc(listings, func(a, b listing) int {
		byPolicy := cmp.Compare(load(a), load(b))
		if policy != Balanced {
			// Only "in use" counts, so that the slice is rewritten rarely.
			byPolicy = cmp.Compare(min(1, load(b)), min(1, load(a)))
		}
		return cmp.Or(
			slices.Compare(kind(a), kind(b)),
			byPolicy,
			cmp.Compare(a.UID, b.UID),
			cmp.Compare(b.offer.VFCount, a.offer.VFCount),
		)
	})
}

// kind ranks offers regardless of use: by mode, discrete before integrated, exact before equal,
// which wastes memory, and small equal VFs before large ones.
func kind(l listing) []uint64 {
	rank := make([]uint64, 4)
	switch l.offer.Mode {
	case v1alpha2.ModeShared:
		rank[0] = 1
	case v1alpha2.ModeVF:
		rank[0] = 2
	case v1alpha2.ModeWhole, v1alpha2.ModeMonitor:
	}
	if l.Integrated {
		rank[1] = 1
	}
	if l.offer.Sizing == sriov.Equal {
		rank[2], rank[3] = 1+l.offer.MemoryMiB.Default, l.offer.Millicores.Default
	}
	return rank
}
