package discovery

import (
	"path"
	"strings"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/drm"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/pci"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
)

// readMemory also tells an admin-only PF, which shows in the same query.
func (s scanner) readMemory(gpu *GPU, known bool) {
	// The file tells where the query is out of reach, and xe refuses to change it while it is bound.
	setting, err := sysfs.ReadUint(s.Sysfs, path.Join("kernel/config/xe", gpu.Address, "sriov/admin_only_pf"))
	configured := err == nil && gpu.Driver == drm.Xe
	was, same := s.asEarlier(*gpu)
	if same && (!configured || was.AdminOnly == (setting == 1)) {
		gpu.MemoryMiB, gpu.Integrated, gpu.AdminOnly = was.MemoryMiB, was.Integrated, was.AdminOnly
	} else {
		gpu.AdminOnly = configured && setting == 1
		s.measure(gpu, known)
	}
	if gpu.AdminOnly {
		gpu.find(adminOnly())
	}
}

func (s scanner) asEarlier(gpu GPU) (GPU, bool) {
	for _, was := range s.earlier.GPUs {
		// A VF can come back with another size.
		if was.Address == gpu.Address && was.DeviceID == gpu.DeviceID && was.Nodes == gpu.Nodes && was.MemoryMiB != nil && was.ParentAddress == "" {
			return was, true
		}
	}
	return GPU{}, false
}

func (s scanner) measure(gpu *GPU, known bool) {
	// An integrated GPU is woken only if it could be admin-only.
	if gpu.Integrated && !sysfs.Exists(s.Sysfs, sysfs.Device(gpu.Address, "sriov_admin")) {
		gpu.MemoryMiB = new(uint64(0))
		return
	}
	memory, err := s.Memory(gpu.Address, gpu.Driver, gpu.Nodes)
	gpu.AdminOnly = gpu.AdminOnly || memory.AdminOnly
	// Of a model that is not known, the driver's answer counts most: in a VM, any GPU can have any slot.
	if !known && memory.Total == 0 && (err == nil || strings.HasPrefix(gpu.Address, pci.IntegratedSlot)) {
		gpu.Integrated = true
	}
	switch {
	case gpu.Integrated:
		gpu.MemoryMiB = new(uint64(0))
	case err != nil:
		gpu.find(memoryUnknown(err))
	default:
		gpu.MemoryMiB = new(memory.Total >> 20)
	}
}
