// Package offer decides in which ways a node's GPUs are published. It does no I/O.
//
// Each GPU has one counter of value 1, and every offer of the GPU consumes it. An offer that allows
// several allocations pays only with its first, so a GPU is in one mode at a time.
package offer

import (
	"maps"
	"slices"
	"strings"

	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

// Set holds a node's GPUs by UID. It is stored in the checkpoint, so its JSON form must stay readable.
type Set map[string]GPU

// GPU is a GPU, or a VF that someone else made, with its offers.
type GPU struct {
	UID         string             `json:"uid"`
	DeviceID    discovery.DeviceID `json:"deviceID"`
	SubVendorID discovery.DeviceID `json:"subVendorID,omitempty"`
	SubDeviceID discovery.DeviceID `json:"subDeviceID,omitempty"`
	Driver      string             `json:"driver"`
	Integrated  bool               `json:"integrated,omitempty"`
	MemoryMiB   uint64             `json:"memoryMiB"`
	MemoryKnown bool               `json:"memoryKnown"`
	Millicores  uint64             `json:"millicores"`
	NUMANode    *int               `json:"numaNode,omitempty"`
	PCIeRoot    string             `json:"pcieRoot,omitempty"`
	MaxVFs      int                `json:"maxVFs,omitempty"`
	ParentUID   string             `json:"parentUID,omitempty"`
	VFIndex     int                `json:"vfIndex,omitempty"`
	// SharedDevNum is above 1 if the device plugin's resources are shares of this GPU.
	SharedDevNum uint64 `json:"sharedDevNum,omitempty"`
	// VFIODriver is the driver through which a VM can have this function whole.
	VFIODriver     string   `json:"vfioDriver,omitempty"`
	Policy         Policy   `json:"policy,omitempty"`
	PolicyResource Resource `json:"policyResource,omitempty"`
	Offers         []Offer  `json:"offers,omitempty"`
}

// Offer is one way to use a GPU.
type Offer struct {
	Name       string        `json:"name"`
	Mode       v1alpha2.Mode `json:"mode"`
	VFCount    int           `json:"vfCount,omitempty"`
	Sizing     sriov.Sizing  `json:"sizing,omitempty"`
	MemoryMiB  sriov.Range   `json:"memoryMiB"`
	Millicores sriov.Range   `json:"millicores"`
	MaxShares  uint64        `json:"maxShares,omitempty"`
	VFIO       bool          `json:"vfio,omitempty"`
	// VMOnly is true if an admin has bound the function to VFIO, so that no container can have it.
	VMOnly bool `json:"vmOnly,omitempty"`
	// Retired offers are tainted, and stay only for the claims that may name them.
	Retired bool `json:"retired,omitempty"`
}

// UIDs returns the GPUs' UIDs in order.
func (s Set) UIDs() []string {
	return slices.Sorted(maps.Keys(s))
}

// Behind returns the UIDs of the GPUs that admin access to an offer reaches. The monitor reaches all.
func (s Set) Behind(name string) []string {
	return slices.DeleteFunc(s.UIDs(), func(uid string) bool {
		return name != names.MonitorOffer && !strings.HasPrefix(name, names.Device(uid))
	})
}

// UnbookedMiB returns the memory that no share has booked, by the UID of each GPU whose shares can
// book any. The shares that name no memory have that together.
func (s Set) UnbookedMiB(usage map[string]Usage) map[string]uint64 {
	unbooked := map[string]uint64{}
	for uid, gpu := range s {
		if total := gpu.SharedMiB(); total > 0 {
			unbooked[uid] = total - min(total, usage[uid].MemoryMiB)
		}
	}
	return unbooked
}

// SharedMiB returns what the GPU's shares can book together.
func (g GPU) SharedMiB() uint64 {
	for _, offer := range g.Offers {
		if offer.Mode == v1alpha2.ModeShared {
			return offer.MemoryMiB.Total
		}
	}
	return 0
}

// Allocatable returns the set as a GpuAllocationState lists it.
func (s Set) Allocatable() map[string]v1alpha2.AllocatableGpu {
	devices := make(map[string]v1alpha2.AllocatableGpu, len(s))
	for uid, gpu := range s {
		device := v1alpha2.AllocatableGpu{
			UID: uid, Memory: gpu.MemoryMiB, Millicores: gpu.Millicores, Model: gpu.DeviceID.String(),
			Type: api.GpuDeviceType, Maxvfs: uint64(gpu.MaxVFs), Ecc: sriov.HasECC(uint16(gpu.DeviceID), gpu.MemoryMiB),
			Balanced: gpu.Policy == Balanced,
		}
		if gpu.ParentUID != "" {
			parent := s[gpu.ParentUID]
			device.Type, device.ParentUID, device.VFIndex = api.VfDeviceType, gpu.ParentUID, uint64(gpu.VFIndex)
			device.Ecc = sriov.HasECC(uint16(parent.DeviceID), parent.MemoryMiB)
		}
		for _, offer := range gpu.Offers {
			listed := v1alpha2.Offer{
				Name: offer.Name, Mode: offer.Mode, Memory: offer.MemoryMiB.Total, Millicores: offer.Millicores.Total,
				MaxShares: offer.MaxShares, VFIO: offer.VFIO, VMOnly: offer.VMOnly,
			}
			if offer.Mode == v1alpha2.ModeWhole {
				// It may be a budget.
				device.Memory = listed.Memory
			}
			if offer.Mode == v1alpha2.ModeVF {
				listed.VFCount, listed.MaxVFMemory = uint64(offer.VFCount), offer.MemoryMiB.Max
			}
			switch offer.Sizing {
			case sriov.Equal:
				listed.MaxVFMillicores = offer.Millicores.Max
			case sriov.Exact:
				listed.DefaultVFMemory, listed.DefaultVFMillicores = largeDefault(offer.MemoryMiB, listed.VFCount), largeDefault(offer.Millicores, listed.VFCount)
			}
			device.Offers = append(device.Offers, listed)
		}
		devices[uid] = device
	}
	return devices
}

// largeDefault returns a default of which fewer than count fit, and otherwise 0.
func largeDefault(r sriov.Range, count uint64) uint64 {
	if r.Default*count > r.Total {
		return r.Default
	}
	return 0
}
