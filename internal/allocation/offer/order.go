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
	// deferred is the attribute of that name.
	deferred bool
}

// Place is what an offer's place among the node's comes to.
type Place struct {
	Name     string
	Deferred bool
}

// Ranking returns the offers, from the one to try first.
func (s Set) Ranking(view View) []Place {
	var ranking []Place
	for _, group := range s.listings(view) {
		for _, l := range group {
			ranking = append(ranking, Place{l.offer.Name, l.deferred})
		}
	}
	return ranking
}

func (v View) order(listings []listing) {
	slices.SortStableFunc(listings, func(a, b listing) int {
		return cmp.Or(
			cmp.Compare(modeRank(a.offer), modeRank(b.offer)),
			falseFirst(v.isOpen(b), v.isOpen(a)),
			falseFirst(a.Integrated, b.Integrated),
			// Equal VFs waste memory.
			falseFirst(a.offer.Sizing == sriov.Equal, b.offer.Sizing == sriov.Equal),
			slices.Compare(v.equalSize(a), v.equalSize(b)),
			slices.Compare(preference(a.GPU, v.usageIn(a)), preference(b.GPU, v.usageIn(b))),
			falseFirst(v.takesWork(a), v.takesWork(b)),
			cmp.Compare(vfMemory(a), vfMemory(b)),
			cmp.Compare(a.index, b.index),
			cmp.Compare(b.offer.VFCount, a.offer.VFCount),
		)
	})
	v.deferSmallerGPUs(listings)
}

// deferSmallerGPUs marks the idle GPUs that come after a larger one. A VF claim that leaves its time to the
// GPU has an alternative for each size of GPU, from the smallest, and the scheduler heeds that order before ours.
func (v View) deferSmallerGPUs(listings []listing) {
	var largestOpen, largestGPU uint64
	for i, l := range listings {
		switch {
		case l.offer.Mode != v1alpha2.ModeVF || l.Policy == Balanced:
		case v.isOpen(l):
			largestOpen = max(largestOpen, l.offer.MemoryMiB.Total)
		default:
			listings[i].deferred = l.offer.MemoryMiB.Total < largestOpen || l.MemoryMiB < largestGPU
			largestGPU = max(largestGPU, l.MemoryMiB)
		}
	}
}

// isOpen reports whether a claim would join others on a packed GPU.
func (v View) isOpen(l listing) bool { return l.Policy != Balanced && v.usageIn(l) != Usage{} }

// usageIn returns a GPU's usage if that is in the offer's mode. Otherwise the offer cannot be had until the
// GPU is idle, and so takes the place now that it will need then.
func (v View) usageIn(l listing) Usage {
	if used := v.Usage[l.UID]; isDivided(l.offer) && (used.VFCount > 0) == (l.offer.VFCount > 0) {
		return used
	}
	return Usage{}
}

// takesWork reports whether VFs must be made or removed before an offer can be used. VFs that are only
// reserved count as made, so that their arrival costs no second write.
func (v View) takesWork(l listing) bool {
	hasVFs := v.WithVFs.Has(l.UID) || v.Usage[l.UID].VFCount > 0
	return l.offer.Mode != names.ModeAdmin && hasVFs != (l.offer.Mode == v1alpha2.ModeVF)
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

// equalSize puts small equal VFs before large ones, except between idle packed GPUs. In a burst the slices do
// not show which of those are opened, so each must be tried in all its sizes before the next.
func (v View) equalSize(l listing) []uint64 {
	if l.offer.Sizing != sriov.Equal || l.Policy != Balanced && !v.isOpen(l) {
		return nil
	}
	return []uint64{l.offer.MemoryMiB.Default, l.offer.Millicores.Default}
}

// vfMemory has VFs open the smallest GPU first, as the alternatives of a claim do. Claims of different sizes
// then agree on the GPU, also in a burst.
func vfMemory(l listing) uint64 {
	if l.offer.Mode != v1alpha2.ModeVF {
		return 0
	}
	return l.MemoryMiB
}

func modeRank(offer Offer) int {
	return slices.Index([]v1alpha2.Mode{v1alpha2.ModeWhole, v1alpha2.ModeShared, v1alpha2.ModeVF, names.ModeAdmin}, offer.Mode)
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}
