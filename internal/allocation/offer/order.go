package offer

import (
	"cmp"
	"slices"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

// Policy orders GPUs. The scheduler takes the first offer that fits, so order is the only policy.
type Policy string

const (
	// Packed puts the fullest GPUs first, which keeps others whole.
	Packed Policy = "packed"
	// Balanced puts the emptiest GPUs first.
	Balanced Policy = "balanced"
)

// Resource is what a policy measures. The other one breaks ties.
type Resource string

// Memory is the default.
const (
	Memory     Resource = "memory"
	Millicores Resource = "millicores"
)

// Usage is what shares or VFs hold of one GPU.
type Usage struct {
	MemoryMiB, Millicores uint64
	// VFCount is that of the offer in use, and 0 for shares.
	VFCount int
}

// AddUsage leaves out a whole GPU. None of its offers can be had, so moving them would only cost a write.
func AddUsage(usage map[string]Usage, device v1alpha2.AllocatedGpu) {
	if gpu := ledger.GPUOf(device); device.Mode != v1alpha2.ModeWhole {
		usage[gpu] = Usage{usage[gpu].MemoryMiB + device.Memory, usage[gpu].Millicores + device.Millicores, max(usage[gpu].VFCount, int(device.VFCount))}
	}
}

// listing is an offer with its GPU.
type listing struct {
	GPU
	offer Offer
	// index is the GPU's place among the node's.
	index int
}

// Ranking returns the names of the offers, from the one to try first.
func (s Set) Ranking(view View) []string {
	var ranking []string
	for _, group := range s.listings(view) {
		for _, l := range group {
			ranking = append(ranking, l.offer.Name)
		}
	}
	return ranking
}

func (v View) order(listings []listing) {
	slices.SortStableFunc(listings, func(a, b listing) int {
		return cmp.Or(
			slices.Compare(kind(a), kind(b)),
			slices.Compare(preference(a.GPU, v.usageIn(a)), preference(b.GPU, v.usageIn(b))),
			cmp.Compare(v.effort(a), v.effort(b)),
			cmp.Compare(a.index, b.index),
			cmp.Compare(b.offer.VFCount, a.offer.VFCount),
		)
	})
}

// usageIn returns a GPU's usage if that is in the offer's mode. Otherwise the offer cannot be had until the
// GPU is idle, and so takes the place now that it will need then.
func (v View) usageIn(l listing) Usage {
	if used := v.Usage[l.UID]; isDivided(l.offer) && (used.VFCount > 0) == (l.offer.VFCount > 0) {
		return used
	}
	return Usage{}
}

// effort is 1 if VFs must be made or removed before an offer can be used, and otherwise 0. VFs that are only
// reserved count, so that their arrival costs no second write.
func (v View) effort(l listing) int {
	hasVFs := v.WithVFs.Has(l.UID) || v.Usage[l.UID].VFCount > 0
	if l.offer.Mode != names.ModeAdmin && hasVFs != (l.offer.Mode == v1alpha2.ModeVF) {
		return 1
	}
	return 0
}

// preference is lower for a GPU to try sooner. Idle GPUs have 0, so they come after packed GPUs
// that are in use, and before balanced ones.
func preference(gpu GPU, used Usage) []float64 {
	// A GPU with no memory of its own is as full as its time is.
	memory, time := float64(used.MemoryMiB)/float64(gpu.MemoryMiB), float64(used.Millicores)/sriov.Millicores
	if gpu.MemoryMiB == 0 {
		memory = time
	}
	if gpu.Policy != Balanced {
		memory, time = -memory, -time
	}
	if gpu.PolicyResource == Millicores {
		return []float64{time, memory}
	}
	return []float64{memory, time}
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
	case names.ModeAdmin:
		rank[0] = 3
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
