// Package offer decides in which ways a node's GPUs are published. It does no I/O.
//
// Each GPU has one counter of value 1, and every offer of the GPU consumes it. An offer that allows
// several allocations pays only with its first, so a GPU is in one mode at a time.
package offer

import (
	"maps"
	"slices"
	"strconv"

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
	Offers      []Offer            `json:"offers,omitempty"`
}

// Offer is one way to use a GPU.
type Offer struct {
	Name       string        `json:"name"`
	Mode       v1alpha2.Mode `json:"mode"`
	VFCount    int           `json:"vfCount,omitempty"`
	Sizing     sriov.Sizing  `json:"sizing,omitempty"`
	MemoryMiB  sriov.Range   `json:"memoryMiB"`
	Millicores sriov.Range   `json:"millicores"`
	// Retired offers are tainted, and stay only for the claims that may name them.
	Retired bool `json:"retired,omitempty"`
}

// Config is the admin's say in what is offered.
type Config struct {
	// Sizing is used where the kernel allows it.
	Sizing sriov.Sizing
	// VFCounts replaces the default counts. A GPU leaves out those that it cannot have.
	VFCounts []int
	Policy   Policy
}

// Features says what the cluster can do.
type Features struct {
	// Sharing is true if counters and consumable capacity work, which shares and VFs need.
	Sharing bool
	Taints  bool
}

// Build returns what a machine should offer. ownsVFs reports whether the VFs of the GPU at a PCI
// address are ours. known is what was published before: it supplies a memory size that cannot be
// measured now.
func Build(inventory discovery.Inventory, known Set, ownsVFs func(address string) bool, config Config, features Features) Set {
	set := Set{}
	for _, found := range inventory.GPUs {
		if found.ParentAddress != "" && ownsVFs(found.ParentAddress) {
			continue
		}
		gpu := describe(found)
		if before := known[gpu.UID]; !gpu.MemoryKnown && before.MemoryKnown && gpu.ParentUID == "" {
			gpu.MemoryMiB, gpu.MemoryKnown = before.MemoryMiB, true
		}
		// Someone else's VFs are offered in place of their parent.
		if found.NumVFs == 0 || ownsVFs(found.Address) {
			gpu.Offers = []Offer{whole(gpu)}
			if features.Sharing {
				gpu.Offers = append(gpu.Offers, shared(gpu))
				gpu.Offers = append(gpu.Offers, vfs(gpu, found.SRIOV, config)...)
			}
		}
		set[gpu.UID] = gpu
	}
	return set
}

func describe(found discovery.GPU) GPU {
	gpu := GPU{
		UID:        names.UID(found.Address, found.DeviceID),
		DeviceID:   found.DeviceID,
		Driver:     found.Driver,
		Integrated: found.Integrated,
		Millicores: sriov.Millicores,
		NUMANode:   found.NUMANode,
		PCIeRoot:   found.PCIeRoot,
		MaxVFs:     found.MaxVFs,
	}
	if found.MemoryMiB != nil {
		gpu.MemoryMiB, gpu.MemoryKnown = *found.MemoryMiB, true
	}
	if found.ParentAddress != "" {
		gpu.ParentUID, gpu.VFIndex = names.UID(found.ParentAddress, found.ParentDeviceID), found.VFIndex
		gpu.Millicores = max(1, gpu.Millicores/uint64(max(1, found.Siblings)))
	}
	return gpu
}

func whole(gpu GPU) Offer {
	return Offer{
		Name: names.Device(gpu.UID), Mode: v1alpha2.ModeWhole,
		MemoryMiB: sriov.Range{Total: gpu.MemoryMiB}, Millicores: sriov.Range{Total: gpu.Millicores},
	}
}

// shared books at least a millicore for each share: before 1.37, the scheduler charges the counter
// again for a share that consumes nothing.
func shared(gpu GPU) Offer {
	return Offer{
		Name: names.Device(gpu.UID) + "-shared", Mode: v1alpha2.ModeShared,
		MemoryMiB:  sriov.Range{Total: gpu.MemoryMiB, Max: gpu.MemoryMiB, Step: 1},
		Millicores: sriov.Range{Total: gpu.Millicores, Default: 1, Min: 1, Max: gpu.Millicores, Step: 1},
	}
}

func vfs(gpu GPU, support sriov.Support, config Config) []Offer {
	if !gpu.MemoryKnown {
		return nil
	}
	hardware := sriov.GPU{DeviceID: uint16(gpu.DeviceID), MemoryMiB: gpu.MemoryMiB, Support: support}
	sizing := hardware.Sizing(config.Sizing)
	counts := slices.Compact(slices.Sorted(slices.Values(config.VFCounts)))
	if len(counts) == 0 {
		counts = hardware.DefaultCounts(sizing)
	}
	var offers []Offer
	for _, count := range counts {
		if partition, err := hardware.Partition(count, sizing); err == nil {
			offers = append(offers, Offer{
				Name: names.Device(gpu.UID) + "-vf" + strconv.Itoa(count), Mode: v1alpha2.ModeVF,
				VFCount: count, Sizing: sizing, MemoryMiB: partition.MemoryMiB, Millicores: partition.Millicores,
			})
		}
	}
	return offers
}

// UIDs returns the GPUs' UIDs in order.
func (s Set) UIDs() []string {
	return slices.Sorted(maps.Keys(s))
}

// Allocatable returns the set as a GpuAllocationState lists it.
func (s Set) Allocatable() map[string]v1alpha2.AllocatableGpu {
	devices := make(map[string]v1alpha2.AllocatableGpu, len(s))
	for uid, gpu := range s {
		device := v1alpha2.AllocatableGpu{
			UID: uid, Memory: gpu.MemoryMiB, Millicores: gpu.Millicores, Model: gpu.DeviceID.String(),
			Type: api.GpuDeviceType, Maxvfs: uint64(gpu.MaxVFs), Ecc: sriov.HasECC(uint16(gpu.DeviceID), gpu.MemoryMiB),
		}
		if gpu.ParentUID != "" {
			parent := s[gpu.ParentUID]
			device.Type, device.ParentUID, device.VFIndex = api.VfDeviceType, gpu.ParentUID, uint64(gpu.VFIndex)
			device.Ecc = sriov.HasECC(uint16(parent.DeviceID), parent.MemoryMiB)
		}
		for _, offer := range gpu.Offers {
			listed := v1alpha2.Offer{Name: offer.Name, Mode: offer.Mode, Memory: offer.MemoryMiB.Total, Millicores: offer.Millicores.Total}
			if offer.Mode == v1alpha2.ModeVF {
				listed.VFCount, listed.MaxVFMemory = uint64(offer.VFCount), offer.MemoryMiB.Max
			}
			device.Offers = append(device.Offers, listed)
		}
		devices[uid] = device
	}
	return devices
}
