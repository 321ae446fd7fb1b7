package sriov

import (
	"path"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/pci"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
)

// i915Files finds prelim_iov, which Intel's backport and the community's DKMS driver have, and
// upstream i915 has not.
func i915Files(gpu pci.Function, card string) files {
	tree := gpu.Sysfs
	iov := sysfs.Device(gpu.Address, "drm", card, "prelim_iov")
	if card == "" || !sysfs.Exists(tree, path.Join(iov, "pf")) {
		return files{}
	}
	gts := sysfs.Numbered(tree, path.Join(iov, "pf"), "gt")
	if len(gts) == 0 {
		gts = []string{"gt"}
	}
	dirs := make([]string, len(gts))
	for i, gt := range gts {
		dirs[i] = path.Join(iov, functionMark, gt)
	}
	f := files{
		quantum:          present(tree, dirs, "exec_quantum_ms"),
		timeout:          present(tree, dirs, "preempt_timeout_us"),
		memory:           present(tree, dirs, "lmem_quota"),
		ggtt:             present(tree, dirs, "ggtt_quota"),
		contexts:         present(tree, dirs, "contexts_quota"),
		doorbells:        present(tree, dirs, "doorbells_quota"),
		ggttFree:         []string{path.Join(iov, "pf", gts[0], "available/ggtt_free")},
		autoProvisioning: path.Join(iov, "pf/auto_provisioning"),
	}
	f.Support = Support{Interface: I915Prelim, Sizable: true, Tiles: max(1, len(f.memory))}
	if len(f.memory) > 0 {
		f.Scrub = ScrubAllocation
	}
	if gpu.HasDriver(pci.VFIO) {
		f.VFIODriver = pci.VFIO
	}
	return f
}
