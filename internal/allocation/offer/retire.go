package offer

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// Merge returns what to publish next, given what is published and what is wanted.
//
// The scheduler works out a GPU's mode from the offers that are published, so withdrawing or
// resizing an allocated offer would let the GPU be handed out again. An offer that is no longer
// wanted as it is therefore stays, retired, until its name is in removable.
func Merge(published, wanted Set, removable sets.Set[string]) Set {
	next := Set{}
	for uid, gpu := range wanted {
		gpu.Offers = slices.Clone(gpu.Offers)
		next[uid] = gpu
	}
	for uid, old := range published {
		gpu, present := next[uid]
		if !present {
			gpu, gpu.Offers = old, nil
		}
		for _, offer := range old.Offers {
			if !offer.Retired || !removable.Has(offer.Name) {
				gpu.Offers = keep(gpu.Offers, offer)
			}
		}
		if present || len(gpu.Offers) > 0 {
			next[uid] = gpu
		}
	}
	// A VF that someone else made shares no counter with its parent, so it waits its turn.
	for uid, gpu := range next {
		if gpu.ParentUID != "" && len(next[gpu.ParentUID].Offers) > 0 && len(published[uid].Offers) == 0 {
			gpu.Offers = nil
			next[uid] = gpu
		}
	}
	return next
}

func keep(offers []Offer, old Offer) []Offer {
	old.Retired = false
	i := slices.IndexFunc(offers, func(offer Offer) bool { return offer.Name == old.Name })
	if i >= 0 && replaces(offers[i], old) {
		return offers
	}
	old.Retired = true
	if i < 0 {
		return append(offers, old)
	}
	offers[i] = old
	return offers
}

// replaces reports whether an offer can take the place of another under running claims.
func replaces(next, old Offer) bool {
	switch old.Mode {
	case v1alpha2.ModeShared:
		// Under a lower limit on shares, those that run stay, and new ones wait.
		return next.MemoryMiB.Total >= old.MemoryMiB.Total && next.Millicores.Total >= old.Millicores.Total
	case v1alpha2.ModeVF:
		// All else concerns only new claims.
		return next.MemoryMiB.Total == old.MemoryMiB.Total && next.MemoryMiB.Max == old.MemoryMiB.Max && next.Millicores.Total == old.Millicores.Total
	default:
		// The sizes of a whole GPU are only filters.
		return true
	}
}

// Retired names the retired offers.
func (s Set) Retired() sets.Set[string] {
	retired := sets.New[string]()
	for _, gpu := range s {
		for _, offer := range gpu.Offers {
			if offer.Retired {
				retired.Insert(offer.Name)
			}
		}
	}
	return retired
}
