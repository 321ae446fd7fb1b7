package sim

import (
	"slices"
	"syscall"
)

// provision is the first step of enabling VFs: it checks what was staged and shares out the rest.
func (g *gpu) provision(vfs []*vf) error {
	if g.manual {
		return g.checkStaged(vfs)
	}
	vramStaged := slices.ContainsFunc(vfs, func(v *vf) bool { return v.total(vram) > 0 })
	for gt := range g.gtCount() {
		staged := slices.ContainsFunc(vfs, func(v *vf) bool { return v.gts[gt].hasQuota() })
		switch {
		case staged && g.kernel == KernelXe618:
			continue
		case staged && g.kernel == KernelXe619:
			return syscall.EUCLEAN
		}
		for _, k := range g.quotas(gt) {
			if k == vram && vramStaged && g.fromXe71() {
				continue
			}
			if err := g.shareOut(vfs, gt, k); err != nil {
				return err
			}
		}
	}
	if g.kernel == KernelXe72 {
		g.scheduleByDefault(vfs)
	}
	return nil
}

// scheduleByDefault gives every function a time slice, unless one has been given any.
func (g *gpu) scheduleByDefault(vfs []*vf) {
	functions := [][]share{g.pfGTs}
	for _, v := range vfs {
		functions = append(functions, v.gts)
	}
	if slices.ContainsFunc(functions, func(gts []share) bool { return largest(gts, quantum)+largest(gts, timeout) > 0 }) {
		return
	}
	for _, gts := range functions {
		setSlice(gts, 16, 16_000)
	}
}

func setSlice(gts []share, quantumMs, timeoutUs uint64) {
	for gt := range gts {
		gts[gt][quantum], gts[gt][timeout] = quantumMs, timeoutUs
	}
}

// checkStaged refuses, on i915, a VF that has only some of the quotas that it needs.
func (g *gpu) checkStaged(vfs []*vf) error {
	for _, v := range vfs {
		for gt, s := range v.gts {
			if !g.onXe() && s.hasQuota() && !v.complete(gt) {
				return syscall.ENOKEY
			}
		}
	}
	return nil
}

func (g *gpu) shareOut(vfs []*vf, gt int, k knob) error {
	for _, v := range vfs {
		v.gts[gt][k] = 0
	}
	fair := g.fairShare(gt, k, uint64(len(vfs)))
	if fair == 0 {
		return syscall.ENOSPC
	}
	for _, v := range vfs {
		v.allocate(gt, k, fair)
	}
	return nil
}

func (g *gpu) fairShare(gt int, k knob, count uint64) uint64 {
	fair := g.available(gt, k) / count
	switch {
	case k == vram && !g.onXe():
		const pageTables = 2 * mib
		fair -= min(fair, pageTables)
	case k == vram && g.fromXe71():
		usable := roundDown(g.tileVRAM()-minimumSpares()[vram], gib)
		if !g.adminOnly {
			// The PF gets a share too.
			count++
		}
		fair = min(fair, floorPowerOfTwo(usable/count))
	case k == vram || !g.onXe():
	case k == ggtt:
		fair = min(fair, floorPowerOfTwo(3584*mib/count))
	case k == contexts:
		fair = min(fair, floorPowerOfTwo(g.capacity(gt, k)/count))
	case k == doorbells:
		fair = min(fair, floorPowerOfTwo(g.capacity(gt, k)/(count+1)))
	}
	return roundDown(fair, g.alignment(k))
}

// unprovision follows a disable or a failed enable. It touches only the VFs involved, and nothing
// that was provisioned by hand.
func (g *gpu) unprovision(vfs []*vf) {
	if g.manual {
		return
	}
	for _, v := range vfs {
		clear(v.gts)
		v.fresh = false
	}
	if g.kernel == KernelXe72 {
		setSlice(g.pfGTs, 0, 0)
	}
}
