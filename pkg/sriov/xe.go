package sriov

import (
	"path"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/pci"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
)

// xeFiles finds sriov_admin, or else debugfs. Quotas are never written through debugfs: that is no
// stable interface, and one write there turns off all of the kernel's own provisioning.
func xeFiles(gpu pci.Function) files {
	tree, address := gpu.Sysfs, gpu.Address
	admin := sysfs.Device(address, "sriov_admin")
	debug := path.Join("kernel/debug/dri", address)

	debugfs := !sysfs.LockedDown(tree)

	var f files
	var dirs []string
	if sysfs.Exists(tree, admin) {
		f.Interface = XeAdmin
		dirs = []string{path.Join(admin, functionMark, "profile")}
		f.memory = present(tree, dirs, "vram_quota")
		f.Sizable = len(f.memory) > 0
	} else if debugfs {
		f.Interface = XeDebugfs
		for _, gt := range sysfs.Numbered(tree, debug, "gt") {
			dirs = append(dirs, path.Join(debug, gt, functionMark))
		}
	}
	f.quantum = present(tree, dirs, "exec_quantum_ms")
	f.timeout = present(tree, dirs, "preempt_timeout_us")
	if len(f.quantum) == 0 {
		// Without time slices, one VF could starve the others.
		return files{}
	}
	if debugfs {
		f.awaitedReset = present(tree, []string{path.Join(debug, "sriov", functionMark)}, "reset")
	}
	f.control = present(tree, dirs, "control")
	f.stop = present(tree, []string{path.Join(admin, functionMark)}, "stop")
	f.Tiles = max(1, len(sysfs.Numbered(tree, sysfs.Device(address), "tile")))
	f.Scrub = xeScrub(gpu, f)
	switch {
	case f.Scrub == ScrubUnknown:
	case gpu.HasDriver(pci.XeVFIO):
		f.VFIODriver = pci.XeVFIO
	case gpu.HasDriver(pci.VFIO):
		f.VFIODriver = pci.VFIO
	}
	return f
}

func xeScrub(gpu pci.Function, f files) Scrub {
	switch {
	case len(f.awaitedReset) > 0:
		return ScrubDebugfs
	case isIntegrated(gpu):
		return ScrubNotNeeded
	case len(f.control) > 0:
		return ScrubPause
	case len(f.stop) > 0 && gpu.CanBind(pci.XeVFIO):
		return ScrubVFIO
	}
	return ScrubUnknown
}
