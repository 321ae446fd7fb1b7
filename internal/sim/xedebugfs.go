package sim

import (
	"fmt"
	"syscall"
)

// addXeDebugfs fills kernel/debug/dri/<address>. Linux 6.18 sorts the files by GT. Later kernels
// sort them by function, under sriov, and keep the old names as links.
func (g *gpu) addXeDebugfs(root *node) {
	g.addXeFunction(root, "pf", func(dir *node, gt int) {
		g.addKnobs(dir, gt, "_spare", func(k knob) *node {
			return g.debugKnob(gt, k, func() uint64 { return g.pfGTs[gt][k] }, g.setPF)
		})
		dir.put("sched_if_idle", g.policy(fmt.Sprintf("gt%d sched_if_idle", gt)))
	}, nil)
	for _, v := range g.vfs {
		g.addXeFunction(root, v.driverDirName(), func(dir *node, gt int) {
			g.addKnobs(dir, gt, "_quota", func(k knob) *node {
				return g.debugKnob(gt, k, func() uint64 { return v.gts[gt][k] }, v.set)
			})
			dir.put("control", writeOnly(func(command string) error {
				if command == "reset" {
					return syscall.EINVAL
				}
				return v.control(gt, command)
			}))
		}, v)
	}
	if g.hasSRIOVAdmin() {
		root.dir("sriov").put("restore_auto_provisioning", toggle(nil, func(on bool) error {
			if on && g.numVFs > 0 {
				return syscall.EBUSY
			}
			g.manual = g.manual && !on
			return nil
		}))
	}
}

// addXeFunction adds the directories of the PF, for which v is nil, or of a VF.
func (g *gpu) addXeFunction(root *node, name string, fillGT func(dir *node, gt int), v *vf) {
	gtPath := func(gt int) string { return fmt.Sprintf("tile%d/gt%d", g.tileOf(gt), gt) }
	for gt := range g.gtCount() {
		old := lazyDir(func(dir *node) { fillGT(dir, gt) })
		if g.hasSRIOVAdmin() {
			old = link(root.path() + "/sriov/" + name + "/" + gtPath(gt))
		}
		root.dir(fmt.Sprint("gt", gt)).put(name, old)
	}
	if !g.hasSRIOVAdmin() {
		return
	}
	root.dir("sriov").put(name, lazyDir(func(function *node) {
		for gt := range g.gtCount() {
			dir := function.dir(gtPath(gt))
			fillGT(dir, gt)
			moveToTile(dir)
		}
		if v != nil {
			for _, command := range []string{"pause", "resume", "stop", "reset"} {
				function.put(command, v.trigger(command))
			}
		}
	}))
}

// moveToTile moves the files about memory from a GT's directory up to its tile's.
func moveToTile(gt *node) {
	for old, name := range map[string]string{
		"lmem_quota": "vram_quota", "lmem_spare": "vram_spare", "ggtt_quota": "ggtt_quota", "ggtt_spare": "ggtt_spare",
	} {
		if file, ok := gt.children[old]; ok {
			gt.put(old, link(gt.parent.put(name, file).path()))
		}
	}
}

// debugKnob is a file that, from Linux 6.19 on, puts the PF in custom mode when it is written.
func (g *gpu) debugKnob(gt int, k knob, get func() uint64, set func(int, knob, uint64) error) *node {
	return number(k.bits(), get, func(value uint64) error {
		if err := set(gt, k, value); err != nil {
			return err
		}
		g.manual = g.hasSRIOVAdmin()
		return nil
	})
}
