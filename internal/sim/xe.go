package sim

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

const (
	priorityLow    = "low"
	priorityNormal = "normal"
	priorityHigh   = "high"
)

// addSRIOVAdmin fills sriov_admin, xe's stable interface from Linux 6.19 on.
func (g *gpu) addSRIOVAdmin(dir *node) {
	pf, bulk := dir.dir("pf/profile"), dir.dir(".bulk_profile")
	dir.dir("pf").put("device", link(g.pf.dir.path()))
	for _, k := range []knob{quantum, timeout} {
		pf.put(k.String(), g.acrossGTs(k, func() []share { return g.pfGTs }, g.setPF))
		bulk.put(k.String(), g.acrossGTs(k, nil, g.setEveryFunction))
	}
	pf.put("sched_priority", attribute(
		priorityChoice(&g.pfPriority, priorityLow, priorityNormal, priorityHigh),
		func(value string) error { return g.setPriority(value, false) }))
	bulk.put("sched_priority", writeOnly(func(value string) error { return g.setPriority(value, true) }))
	if g.hasVRAMQuota() {
		bulk.put("vram_quota", number(64, nil, func(size uint64) error {
			for _, v := range g.vfs {
				if err := v.setVRAM(size); err != nil {
					return err
				}
			}
			return nil
		}))
	}
	for _, v := range g.vfs {
		dir.put(v.driverDirName(), lazyDir(v.addSRIOVAdmin))
	}
}

func (v *vf) addSRIOVAdmin(dir *node) {
	dir.put("device", v.deviceLink())
	dir.put("stop", v.trigger("stop"))
	profile := dir.dir("profile")
	for _, k := range []knob{quantum, timeout} {
		profile.put(k.String(), v.gpu.acrossGTs(k, func() []share { return v.gts }, v.set))
	}
	profile.put("sched_priority", attribute(priorityChoice(&v.priority, priorityLow, priorityNormal), nil))
	if v.gpu.hasVRAMQuota() {
		profile.put("vram_quota", number(64, func() uint64 { return v.total(vram) }, v.setVRAM))
	}
}

func (v *vf) driverDirName() string { return fmt.Sprint("vf", v.index+1) }

func (g *gpu) hasVRAMQuota() bool { return g.fromXe71() && g.discrete() }

// acrossGTs is one file for a knob on every GT. It is write-only if shares is nil.
func (g *gpu) acrossGTs(k knob, shares func() []share, set func(int, knob, uint64) error) *node {
	file := number(k.bits(), nil, func(value uint64) error {
		for gt := range g.gtCount() {
			if err := set(gt, k, value); err != nil {
				return err
			}
		}
		return nil
	})
	if shares == nil {
		return file
	}
	return attribute(func() (string, error) {
		value := shares()[0][k]
		if slices.ContainsFunc(shares(), func(s share) bool { return s[k] != value }) {
			return "", syscall.EUCLEAN
		}
		return strconv.FormatUint(value, 10), nil
	}, file.write)
}

func (g *gpu) setEveryFunction(gt int, k knob, value uint64) error {
	for _, v := range g.vfs {
		if err := v.set(gt, k, value); err != nil {
			return err
		}
	}
	return g.setPF(gt, k, value)
}

// setVRAM spreads size evenly over the tiles.
func (v *vf) setVRAM(size uint64) error {
	tiles := uint64(v.gpu.Tiles)
	for tile := range v.gpu.Tiles {
		if err := v.set(tile, vram, size/tiles+min(size%tiles, 1)); err != nil {
			return err
		}
	}
	return nil
}

func (g *gpu) setPriority(value string, vfsToo bool) error {
	switch {
	case value != priorityLow && value != priorityNormal && (value != priorityHigh || vfsToo):
		return syscall.EINVAL
	case g.refusesAsWedged():
		return syscall.ECANCELED
	}
	g.pfPriority = value
	if vfsToo {
		for _, v := range g.vfs {
			v.priority = value
		}
	}
	return nil
}

// priorityChoice lists the choices with the current one in brackets.
func priorityChoice(current *string, choices ...string) func() (string, error) {
	return func() (string, error) {
		return strings.Replace(strings.Join(choices, " "), *current, "["+*current+"]", 1), nil
	}
}
