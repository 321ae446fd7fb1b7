package sriov

import (
	"io/fs"
	"path"
	"strconv"
	"strings"

	"github.com/intelgpudra/intel-gpu-dra/internal/sysfs"
)

// xeFiles finds sriov_admin, or else debugfs. Quotas are never written through debugfs: that is no
// stable interface, and one write there turns off all of the kernel's own provisioning.
func xeFiles(tree fs.FS, address string) files {
	admin := sysfs.Device(address, "sriov_admin")
	debug := path.Join("kernel/debug/dri", address)

	var f files
	var dirs []string
	if sysfs.Exists(tree, admin) {
		f.Interface = XeAdmin
		dirs = []string{path.Join(admin, functionMark, "profile")}
		f.memory = present(tree, dirs, "vram_quota")
		f.Sizable = len(f.memory) > 0
	} else {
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
	f.awaitedReset = present(tree, []string{path.Join(debug, "sriov", functionMark)}, "reset")
	f.Tiles = max(1, len(sysfs.Numbered(tree, sysfs.Device(address), "tile")))
	f.BARWindowMiB = barWindow(tree, address) / mib
	return f
}

// barWindow returns the size of the address range that was set aside at boot for the memory BARs
// of all VFs, or 0 if it is unknown.
func barWindow(tree fs.FS, address string) uint64 {
	// Six BARs and the ROM come first, then the VFs' BARs, of which the third is their memory.
	const line = 9
	text, _ := sysfs.ReadString(tree, sysfs.Device(address, "resource"))
	lines := strings.Split(text, "\n")
	if len(lines) <= line {
		return 0
	}
	fields := strings.Fields(lines[line])
	if len(fields) < 2 {
		return 0
	}
	start, _ := strconv.ParseUint(fields[0], 0, 64)
	end, _ := strconv.ParseUint(fields[1], 0, 64)
	if end <= start {
		return 0
	}
	return end - start + 1
}
