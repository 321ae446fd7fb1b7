package offer

import (
	"slices"

	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

// Recall rebuilds a lost set from what a GpuAllocationState lists, so that allocated offers stay
// published. The list lacks the sizes that a new VF can have, so VF offers are retired until a scan
// confirms them.
func Recall(listed map[string]v1alpha2.AllocatableGpu) Set {
	set := Set{}
	for uid, device := range listed {
		gpu := GPU{
			UID: uid, MemoryMiB: device.Memory, Millicores: device.Millicores, MaxVFs: int(device.Maxvfs),
			ParentUID: device.ParentUID, VFIndex: int(device.VFIndex),
		}
		if device.Balanced {
			gpu.Policy = Balanced
		}
		if len(device.Offers) == 0 || gpu.DeviceID.UnmarshalText([]byte(device.Model)) != nil {
			continue
		}
		for _, o := range device.Offers {
			offer := Offer{
				Name: o.Name, Mode: o.Mode, VFCount: int(o.VFCount), MaxShares: o.MaxShares, VFIO: o.VFIO, VMOnly: o.VMOnly,
				MemoryMiB: sriov.Range{Total: o.Memory}, Millicores: sriov.Range{Total: o.Millicores},
			}
			switch o.Mode {
			case v1alpha2.ModeShared:
				offer.MemoryMiB, offer.Millicores = shareRanges(o.Memory, o.Millicores)
			case v1alpha2.ModeVF:
				offer.MemoryMiB = sriov.Range{Total: o.Memory, Default: o.MaxVFMemory, Min: o.MaxVFMemory, Max: o.MaxVFMemory}
				offer.Millicores = sriov.Range{Total: o.Millicores, Default: 1, Min: 1, Max: 1}
				// Without VF offers, the listed memory may be a budget.
				offer.Retired, gpu.MemoryKnown = true, true
			case v1alpha2.ModeWhole, v1alpha2.ModeMonitor:
			}
			gpu.Offers = append(gpu.Offers, offer)
		}
		set[uid] = gpu
	}
	return set
}

// AddWhole gives a function its whole offer, whatever the rules say, and returns its UID. It is for
// one that is allocated already.
func (s Set) AddWhole(found discovery.GPU) string {
	b := builder{gpu: describe(found)}
	if known, listed := s[b.gpu.UID]; listed {
		b.gpu = known
		b.gpu.Offers = slices.Clone(known.Offers)
	}
	if !slices.ContainsFunc(b.gpu.Offers, func(o Offer) bool { return o.Mode == v1alpha2.ModeWhole }) {
		b.addWhole(b.gpu.MemoryMiB)
	}
	s[b.gpu.UID] = b.gpu
	return b.gpu.UID
}
