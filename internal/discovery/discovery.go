// Package discovery lists a machine's Intel GPUs.
package discovery

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/catalog"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/drm"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/hang"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

const (
	intelVendor  = 0x8086
	displayClass = 0x03
)

// Scan reads the machine once.
func Scan(machine drm.Machine) (Inventory, error) {
	return NewScanner(machine, clock.RealClock{}).Scan()
}

// Scanner reads a machine again and again. It remembers the memory sizes of GPUs, because asking a
// GPU wakes it.
type Scanner struct {
	scanner
	guard *hang.Guard
}

// NewScanner returns a scanner that has read nothing yet.
func NewScanner(machine drm.Machine, clock clock.Clock) *Scanner {
	host := sriov.NewHost(machine.Sysfs, machine.Devfs, machine.Querier, clock)
	return &Scanner{scanner: scanner{Machine: machine, host: host}, guard: hang.NewGuard(clock)}
}

// Scan reads the machine. A device that cannot be used, or does not answer, is listed as skipped; an
// error means that the roots are wrong. Calls must not overlap.
func (s *Scanner) Scan() (Inventory, error) {
	inventory := Inventory{GPUs: []GPU{}, Skipped: []Skipped{}}
	entries, err := fs.ReadDir(s.Sysfs, sysfs.PCIDevices)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return inventory, fmt.Errorf("list PCI devices: %w", err)
	}
	// Links can be read under any hang.
	families := map[string][]string{}
	for _, entry := range entries {
		parent, _ := sysfs.LinkName(s.Sysfs, sysfs.Device(entry.Name(), "physfn"))
		head := cmp.Or(parent, entry.Name())
		families[head] = append(families[head], entry.Name())
	}
	parts := make(chan Inventory)
	for head, addresses := range families {
		go func() { parts <- s.readOrGiveUp(s.guard, head, addresses) }()
	}
	for range families {
		part := <-parts
		inventory.GPUs, inventory.Skipped = append(inventory.GPUs, part.GPUs...), append(inventory.Skipped, part.Skipped...)
	}
	slices.SortFunc(inventory.GPUs, func(a, b GPU) int { return cmp.Compare(a.Address, b.Address) })
	slices.SortFunc(inventory.Skipped, func(a, b Skipped) int { return cmp.Compare(a.Address, b.Address) })
	if len(inventory.GPUs) > 0 && !sysfs.Exists(s.Devfs, "dri") && !sysfs.Exists(s.Devfs, "null") {
		return inventory, errors.New("the devfs root is wrong: sysfs shows GPUs, but it has neither dri nor null")
	}
	s.earlier = inventory
	return inventory, nil
}

// readOrGiveUp reads a function and its VFs.
func (s scanner) readOrGiveUp(guard *hang.Guard, head string, addresses []string) Inventory {
	var vfs map[string]int
	if len(addresses) > 1 {
		vfs = s.vfIndexes(head)
	}
	family, err := hang.Call(guard, head, func() (Inventory, error) { return s.readAll(addresses, vfs), nil })
	if err != nil {
		for _, address := range addresses {
			gpu, _ := s.readLinks(address, vfs)
			family.skip(gpu, noAnswer())
		}
	}
	return family
}

func (s scanner) readAll(addresses []string, vfs map[string]int) (found Inventory) {
	for _, address := range addresses {
		if !s.isIntelGPU(address) {
			continue
		}
		gpu, why := s.read(address, vfs)
		if why != nil {
			found.skip(gpu, why)
		} else {
			found.GPUs = append(found.GPUs, gpu)
		}
	}
	return found
}

type scanner struct {
	drm.Machine
	host    *sriov.Host
	earlier Inventory
}

// isIntelGPU gives a function whose files are unreadable the benefit of the doubt, so that it is
// reported.
func (s scanner) isIntelGPU(address string) bool {
	vendor, vendorErr := sysfs.ReadUint(s.Sysfs, sysfs.Device(address, "vendor"))
	if vendorErr == nil && vendor != intelVendor {
		return false
	}
	// xe also serves accelerators that are not of the display class.
	driver, _ := sysfs.LinkName(s.Sysfs, sysfs.Device(address, "driver"))
	if driver == drm.Xe || driver == drm.I915 {
		return true
	}
	class, classErr := sysfs.ReadUint(s.Sysfs, sysfs.Device(address, "class"))
	if classErr == nil && class>>16 == displayClass {
		return true
	}
	id, err := s.deviceID(address)
	_, known := catalog.Lookup(id)
	return vendorErr == nil && err == nil && known
}

func (s scanner) deviceID(address string) (uint16, error) {
	text, err := sysfs.ReadString(s.Sysfs, sysfs.Device(address, "device"))
	if err != nil {
		return 0, err
	}
	id, err := strconv.ParseUint(text, 0, 16)
	if err != nil {
		return 0, fmt.Errorf("its device ID %q is not a 16-bit number", text)
	}
	return uint16(id), nil
}

// vfIndexes returns the index of each of a function's VFs, by address.
func (s scanner) vfIndexes(parent string) map[string]int {
	indexes := map[string]int{}
	for _, link := range sysfs.Numbered(s.Sysfs, sysfs.Device(parent), "virtfn") {
		address, _ := sysfs.LinkName(s.Sysfs, sysfs.Device(parent, link))
		indexes[address], _ = strconv.Atoi(strings.TrimPrefix(link, "virtfn"))
	}
	return indexes
}

func (s scanner) readLinks(address string, vfs map[string]int) (gpu GPU, err error) {
	gpu.Address = address
	gpu.ParentAddress, _ = sysfs.LinkName(s.Sysfs, sysfs.Device(address, "physfn"))
	if gpu.ParentAddress != "" {
		gpu.VFIndex, gpu.Siblings = vfs[address], len(vfs)
	}
	gpu.Driver, err = s.Function(address).Driver()
	return gpu, err
}

func (s scanner) read(address string, vfs map[string]int) (GPU, *v1alpha2.Finding) {
	gpu, driverErr := s.readLinks(address, vfs)
	gpu.Nodes = s.Nodes(address)
	_, vendorErr := sysfs.ReadUint(s.Sysfs, sysfs.Device(address, "vendor"))
	id, idErr := s.deviceID(address)
	driver := gpu.Driver
	switch err := cmp.Or(vendorErr, idErr, driverErr); {
	case err != nil:
		return gpu, unreadable(err)
	case driver == "":
		return gpu, noDriver(DeviceID(id))
	case gpu.OnVFIO():
	case driver != drm.Xe && driver != drm.I915:
		return gpu, otherDriver(driver)
	case sysfs.Exists(s.Sysfs, sysfs.Device(address, "survivability_mode")):
		return gpu, survivability()
	case gpu.Render == "":
		return gpu, noRenderNode(driver)
	}

	entry, known := catalog.Lookup(id)
	gpu.DeviceID, gpu.Model = DeviceID(id), entry.Product
	gpu.Integrated = entry.Integrated
	if gpu.ParentAddress != "" {
		parent, _ := s.deviceID(gpu.ParentAddress)
		gpu.ParentDeviceID = DeviceID(parent)
	}
	s.readTopology(&gpu)
	if gpu.OnVFIO() {
		s.readBoundToVFIO(&gpu)
		return gpu, nil
	}
	s.readMemory(&gpu, known)
	s.readVFs(&gpu)
	s.readVFIO(&gpu)
	if !sysfs.Exists(s.Devfs, path.Join("dri", gpu.Render)) {
		gpu.find(noDeviceNode(gpu.Render))
	}
	return gpu, nil
}

func (s scanner) readTopology(gpu *GPU) {
	// The kernel writes -1 where there is no NUMA node.
	text, _ := sysfs.ReadString(s.Sysfs, sysfs.Device(gpu.Address, "numa_node"))
	node, err := strconv.Atoi(text)
	if err == nil && node >= 0 {
		gpu.NUMANode = &node
	}
	gpu.PCIeRoot = pcieRoot(s.Sysfs, gpu.Address)
	vendor, _ := sysfs.ReadUint(s.Sysfs, sysfs.Device(gpu.Address, "subsystem_vendor"))
	device, _ := sysfs.ReadUint(s.Sysfs, sysfs.Device(gpu.Address, "subsystem_device"))
	gpu.SubVendorID, gpu.SubDeviceID = DeviceID(vendor), DeviceID(device)
}
