package sim

import (
	"slices"
	"strings"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	gib = 1 << 30
)

// The kernels that a GPU can run under. Each stands for one driver and the files it offers.
const (
	KernelXe618        = "xe-6.18"
	KernelXe619        = "xe-6.19"
	KernelXe71         = "xe-7.1"
	KernelXe72         = "xe-7.2"
	KernelI915Backport = "i915-backport"
	KernelI915DKMS     = "i915-dkms"
	KernelI915Upstream = "i915-upstream"
)

const (
	driverXe     = "xe"
	driverI915   = "i915"
	driverVFIO   = "vfio-pci"
	driverXeVFIO = "xe-vfio-pci"
)

// Preset describes a product. Sizes and counts are per PCI GPU.
type Preset struct {
	Name     string
	DeviceID DeviceID
	// GPUsPerCard is the number of PCI GPUs that one card shows.
	GPUsPerCard int
	// MemoryMiB is the VRAM of all tiles together, and 0 for an integrated GPU.
	MemoryMiB int
	Tiles     int
	// MaxVFs is 0 for a GPU without the SR-IOV capability.
	MaxVFs int
	// Kernels lists the kernels that can drive the GPU. The first is the default.
	Kernels []string

	// subVendorID is 0 for a board of Intel's own.
	subVendorID, subDeviceID DeviceID
	mediaGT                  bool
	display                  bool
	// vfBAR is the BAR space that the BIOS reserves for each possible VF.
	vfBAR uint64
}

// Presets returns every preset.
func Presets() []Preset {
	xe := []string{KernelXe71, KernelXe72, KernelXe619, KernelXe618}
	dataCenter := slices.Concat([]string{KernelI915Backport, KernelI915Upstream}, xe)
	return []Preset{
		{Name: "flex-140", DeviceID: 0x56c1, GPUsPerCard: 2, MemoryMiB: 5068, Tiles: 1, MaxVFs: 31,
			Kernels: dataCenter, subDeviceID: 0x4910, vfBAR: 4 * gib},
		{Name: "flex-170", DeviceID: 0x56c0, GPUsPerCard: 1, MemoryMiB: 14248, Tiles: 1, MaxVFs: 31,
			Kernels: dataCenter, subDeviceID: 0x4905, vfBAR: 8 * gib},
		{Name: "max-1550", DeviceID: 0x0bd5, GPUsPerCard: 1, MemoryMiB: 131072, Tiles: 2, MaxVFs: 63,
			Kernels: slices.Concat([]string{KernelI915Backport}, xe), subDeviceID: 0x0b0d, vfBAR: 8 * gib},
		{Name: "arc-a770", DeviceID: 0x56a0, GPUsPerCard: 1, MemoryMiB: 16288, Tiles: 1,
			Kernels: slices.Concat([]string{KernelI915Upstream, KernelI915Backport}, xe), subDeviceID: 0x1020, display: true},
		{Name: "arc-pro-b60", DeviceID: 0xe211, GPUsPerCard: 1, MemoryMiB: 24480, Tiles: 1, MaxVFs: 7,
			Kernels: xe, subVendorID: 0x1849, subDeviceID: 0x6023, mediaGT: true, display: true, vfBAR: 8 * gib},
		{Name: "igpu", DeviceID: 0xa7a0, GPUsPerCard: 1, Tiles: 1, MaxVFs: 7,
			Kernels: slices.Concat([]string{KernelI915DKMS}, dataCenter), subDeviceID: 0x3037, display: true, vfBAR: 512 * mib},
	}
}

func (p Preset) discrete() bool { return p.MemoryMiB > 0 }

func findPreset(name string) (Preset, bool) {
	for _, p := range Presets() {
		if p.Name == name {
			return p, true
		}
	}
	return Preset{}, false
}

func presetNames() string {
	var names []string
	for _, p := range Presets() {
		names = append(names, p.Name)
	}
	return strings.Join(names, ", ")
}
