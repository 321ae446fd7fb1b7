package sim

import (
	"fmt"
	"slices"
	"syscall"
)

// addPrelimIOV fills prelim_iov, the interface of the out-of-tree i915 drivers.
func (g *gpu) addPrelimIOV(dir *node) {
	pf := dir.dir("pf")
	pf.put("device", link(g.pf.dir.path()))
	pf.put("auto_provisioning", toggle(func() bool { return !g.manual }, g.setAutoProvisioning))
	for gt := range g.gtCount() {
		gtDir := pf.dir(g.iovGTName(gt))
		g.addKnobs(gtDir, gt, "_spare", func(k knob) *node {
			return number(k.bits(),
				func() uint64 { return g.pfGTs[gt][k] },
				func(value uint64) error { return g.setPF(gt, k, value) })
		})
		for _, k := range g.quotas(gt) {
			available := gtDir.dir("available")
			available.put(k.String()+"_free", number(64, func() uint64 { return g.free(gt, k) }, nil))
			available.put(k.String()+"_max_quota", number(64, func() uint64 { return g.available(gt, k) }, nil))
		}
		for _, name := range []string{"sched_if_idle", "engine_reset", "sample_period_ms"} {
			gtDir.dir("policies").put(name, g.policy(fmt.Sprintf("gt%d %s", gt, name)))
		}
	}
	for _, v := range g.vfs {
		dir.put(v.driverDirName(), lazyDir(v.addPrelimIOV))
	}
}

func (v *vf) addPrelimIOV(dir *node) {
	g := v.gpu
	dir.put("device", v.deviceLink())
	dir.put("control", writeOnly(func(command string) error {
		switch command {
		case "clear":
			return v.clearProvisioning()
		case "reset":
			return syscall.EINVAL
		}
		return v.control(allGTs, command)
	}))
	for gt := range g.gtCount() {
		g.addKnobs(dir.dir(g.iovGTName(gt)), gt, "_quota", func(k knob) *node {
			return number(k.bits(), func() uint64 { return v.gts[gt][k] }, func(value uint64) error {
				err := v.set(gt, k, value)
				if err == nil && value != 0 {
					g.manual = true
				}
				return err
			})
		})
	}
}

func (g *gpu) iovGTName(gt int) string {
	if g.gtCount() == 1 && g.kernel == KernelI915Backport {
		return "gt"
	}
	return fmt.Sprint("gt", gt)
}

func (g *gpu) setAutoProvisioning(on bool) error {
	provisioned := func(v *vf) bool { return slices.ContainsFunc(v.gts, share.hasQuota) }
	if on && g.manual && slices.ContainsFunc(g.vfs, provisioned) {
		return syscall.ESTALE
	}
	g.manual = !on
	return nil
}

func (v *vf) clearProvisioning() error {
	for gt := range v.gts {
		for k := range knobCount {
			if err := v.set(gt, k, 0); err != nil {
				return err
			}
		}
	}
	return nil
}
