// Package discovery lists a machine's Intel GPUs.
package discovery

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"

	"k8s.io/dynamic-resource-allocation/deviceattribute"
	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/catalog"
	"github.com/intelgpudra/intel-gpu-dra/internal/drm"
	"github.com/intelgpudra/intel-gpu-dra/internal/sysfs"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

const (
	intelVendor  = 0x8086
	displayClass = 0x03
	// Intel's processors have their GPU in this slot.
	integratedSlot = "0000:00:02."
)

// Scan reads the machine. A device that cannot be used is listed as skipped; an error means that
// the roots are wrong.
func Scan(machine drm.Machine) (Inventory, error) {
	inventory := Inventory{GPUs: []GPU{}, Skipped: []Skipped{}}
	entries, err := fs.ReadDir(machine.Sysfs, sysfs.PCIDevices)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return inventory, fmt.Errorf("list PCI devices: %w", err)
	}
	s := scanner{Machine: machine, host: sriov.NewHost(machine.Sysfs, machine.Devfs, machine.Querier, clock.RealClock{})}
	for _, entry := range entries {
		if !s.isIntelGPU(entry.Name()) {
			continue
		}
		if gpu, err := s.read(entry.Name()); err != nil {
			inventory.Skipped = append(inventory.Skipped, Skipped{Address: gpu.Address, ParentAddress: gpu.ParentAddress, Reason: err.Error()})
		} else {
			inventory.GPUs = append(inventory.GPUs, gpu)
		}
	}
	if len(inventory.GPUs) > 0 && !sysfs.Exists(machine.Devfs, "dri") && !sysfs.Exists(machine.Devfs, "null") {
		return inventory, errors.New("the devfs root is wrong: sysfs shows GPUs, but it has neither dri nor null")
	}
	return inventory, nil
}

type scanner struct {
	drm.Machine
	host *sriov.Host
}

// isIntelGPU gives a function whose files are unreadable the benefit of the doubt, so that it is
// reported.
func (s scanner) isIntelGPU(address string) bool {
	vendor, vendorErr := sysfs.ReadUint(s.Sysfs, sysfs.Device(address, "vendor"))
	if vendorErr == nil && vendor != intelVendor {
		return false
	}
	// xe also serves accelerators that are not of the display class.
	if driver, _ := sysfs.LinkName(s.Sysfs, sysfs.Device(address, "driver")); driver == drm.Xe || driver == drm.I915 {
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

func (s scanner) read(address string) (GPU, error) {
	gpu := GPU{Address: address, Nodes: s.Nodes(address)}
	gpu.ParentAddress, _ = sysfs.LinkName(s.Sysfs, sysfs.Device(address, "physfn"))
	if _, err := sysfs.ReadUint(s.Sysfs, sysfs.Device(address, "vendor")); err != nil {
		return gpu, err
	}
	id, err := s.deviceID(address)
	if err != nil {
		return gpu, err
	}
	if gpu.Driver, err = sysfs.LinkName(s.Sysfs, sysfs.Device(address, "driver")); err != nil {
		return gpu, err
	}
	switch {
	case gpu.Driver == "":
		return gpu, errors.New("no kernel driver is bound to it")
	case gpu.Driver != drm.Xe && gpu.Driver != drm.I915:
		return gpu, fmt.Errorf("it is bound to %s, not to xe or i915", gpu.Driver)
	case gpu.Render == "":
		return gpu, fmt.Errorf("%s has made no render node for it", gpu.Driver)
	}

	entry, known := catalog.Lookup(id)
	gpu.DeviceID, gpu.Model = DeviceID(id), entry.Product
	gpu.Integrated = entry.Integrated
	s.readMemory(&gpu, known)
	s.readTopology(&gpu)
	s.readVFs(&gpu)
	if !sysfs.Exists(s.Devfs, path.Join("dri", gpu.Render)) {
		gpu.note("the devfs root has no dri/%s", gpu.Render)
	}
	return gpu, nil
}

func (s scanner) readMemory(gpu *GPU, known bool) {
	if gpu.Integrated {
		gpu.MemoryMiB = new(uint64(0))
		return
	}
	memory, err := s.Memory(gpu.Address, gpu.Driver, gpu.Nodes)
	// Of a model that is not known, the driver's answer counts most: in a VM, any GPU can have any slot.
	if !known && memory.Total == 0 && (err == nil || strings.HasPrefix(gpu.Address, integratedSlot)) {
		gpu.Integrated, err = true, nil
	}
	if err != nil {
		gpu.note("the size of its memory is unknown: %v", err)
		return
	}
	gpu.MemoryMiB = new(memory.Total >> 20)
}

func (s scanner) readTopology(gpu *GPU) {
	// The kernel writes -1 where there is no NUMA node.
	text, _ := sysfs.ReadString(s.Sysfs, sysfs.Device(gpu.Address, "numa_node"))
	if node, err := strconv.Atoi(text); err == nil && node >= 0 {
		gpu.NUMANode = &node
	}
	if root, err := deviceattribute.GetPCIeRootAttributeByPCIBusID(gpu.Address, deviceattribute.WithFS(s.Sysfs)); err == nil {
		gpu.PCIeRoot = *root.Value.StringValue
	}
}

// readVFs counts links, because a read of sriov_numvfs blocks for as long as a write to it does.
func (s scanner) readVFs(gpu *GPU) {
	if gpu.ParentAddress != "" {
		for _, link := range sysfs.Numbered(s.Sysfs, sysfs.Device(gpu.ParentAddress), "virtfn") {
			if target, _ := sysfs.LinkName(s.Sysfs, sysfs.Device(gpu.ParentAddress, link)); target == gpu.Address {
				gpu.VFIndex, _ = strconv.Atoi(strings.TrimPrefix(link, "virtfn"))
			}
			gpu.Siblings++
		}
		id, _ := s.deviceID(gpu.ParentAddress)
		gpu.ParentDeviceID = DeviceID(id)
		return
	}
	gpu.NumVFs = len(sysfs.Numbered(s.Sysfs, sysfs.Device(gpu.Address), "virtfn"))
	var err error
	if gpu.SRIOV, err = s.host.Support(gpu.Address); err != nil {
		gpu.note("its SR-IOV files are unreadable: %v", err)
	}
	gpu.MaxVFs = gpu.SRIOV.TotalVFs
}
