package property

import (
	"cmp"
	"slices"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

// fits says by plain arithmetic whether one device could answer a demand. It knows the sizes on offer,
// and nothing of slices, counters, selectors or the ledger.
func fits(w demand, gpus offer.Set, held []ledger.Result) bool {
	if w.kind == "monitor" {
		return true
	}
	for _, gpu := range gpus {
		for _, o := range gpu.Offers {
			if used, free := usedOf(gpu, o, held); free && answers(w, gpu, o, used) {
				return true
			}
		}
	}
	return false
}

type use struct{ claims, memoryMiB, millicores uint64 }

func (u *use) add(result ledger.Result) {
	memory, millicores := result.ConsumedCapacity["memory"], result.ConsumedCapacity["millicores"]
	u.claims++
	u.memoryMiB += uint64(memory.Value() >> 20)
	u.millicores += uint64(millicores.Value())
}

// usedOf adds up the use of an offer. free is false if its GPU is in another mode.
func usedOf(gpu offer.GPU, o offer.Offer, held []ledger.Result) (used use, free bool) {
	for _, result := range held {
		if result.Device == o.Name {
			used.add(result)
		} else if slices.ContainsFunc(gpu.Offers, func(other offer.Offer) bool { return other.Name == result.Device }) {
			return used, false
		}
	}
	return used, true
}

func answers(w demand, gpu offer.GPU, o offer.Offer, used use) bool {
	wantsVF := w.kind == "vf" || w.kind == "any"
	switch o.Mode {
	case v1alpha2.ModeWhole:
		asGPU := w.kind == "whole" || w.kind == "any"
		asVF := wantsVF && gpu.ParentUID != "" && w.millicores <= gpu.Millicores
		return (asGPU || asVF) && used.claims == 0 && w.memoryMiB <= gpu.MemoryMiB
	case v1alpha2.ModeShared:
		return w.kind == "shared" && used.memoryMiB+w.memoryMiB <= gpu.MemoryMiB && used.millicores+max(1, w.millicores) <= gpu.Millicores
	case v1alpha2.ModeVF:
		return wantsVF && used.claims < uint64(o.VFCount) &&
			room(o.MemoryMiB, used.memoryMiB, w.memoryMiB) && room(o.Millicores, used.millicores, timeOf(w, o))
	default:
		return false
	}
}

// timeOf follows the rule that parameters with a half or a quarter of the memory get as much time.
func timeOf(w demand, o offer.Offer) uint64 {
	switch {
	case !w.compiled || w.millicores > 0 || w.memoryMiB == 0:
		return w.millicores
	case 2*w.memoryMiB >= o.MemoryMiB.Total:
		return 500
	case 4*w.memoryMiB >= o.MemoryMiB.Total:
		return 250
	}
	return 0
}

func room(r sriov.Range, used, asked uint64) bool {
	amount := max(r.Min, cmp.Or(asked, r.Default))
	for r.Step > 0 && (amount-r.Min)%r.Step != 0 {
		amount++
	}
	return amount <= r.Max && used+amount <= r.Total
}
