package sim

import (
	"math/bits"
	"syscall"
)

// knob is a value that is set for each function on each GT.
type knob int

const (
	vram knob = iota
	ggtt
	contexts
	doorbells
	quantum
	timeout
	knobCount

	// quotaCount is the number of knobs, from the first, that draw on a limited pool.
	quotaCount = quantum
)

// String returns the name that i915 gives the knob, and xe too in its older files.
func (k knob) String() string {
	return [...]string{"lmem", "ggtt", "contexts", "doorbells", "exec_quantum_ms", "preempt_timeout_us"}[k]
}

// bits is the width of the number that the knob's file takes.
func (k knob) bits() int {
	if k <= ggtt {
		return 64
	}
	return 32
}

// share holds the knobs of one function on one GT. For the PF, the quotas are its spares.
type share [knobCount]uint64

func (s share) hasQuota() bool { return s[vram]|s[ggtt]|s[contexts]|s[doorbells] != 0 }

func minimumSpares() share { return share{vram: 128 * mib, ggtt: 64 * mib, contexts: 256} }

// provisioning is the state that a PF driver loses when it unbinds.
type provisioning struct {
	pfGTs      []share
	pfPriority string
	policies   map[string]uint64
	// manual is xe's custom mode, and the opposite of i915's auto_provisioning.
	manual bool
}

func (g *gpu) resetProvisioning() {
	g.provisioning = provisioning{pfPriority: priorityLow, policies: map[string]uint64{}}
	for range g.gtCount() {
		g.pfGTs = append(g.pfGTs, minimumSpares())
	}
	for _, v := range g.vfs {
		v.gts, v.priority, v.fresh = make([]share, g.gtCount()), priorityLow, false
	}
}

// capacity is the size of a pool, and 0 if the GT has none.
func (g *gpu) capacity(gt int, k knob) uint64 {
	switch {
	case k == contexts:
		return 65535
	case k == doorbells:
		return 256
	case gt >= g.Tiles:
		return 0
	case k == ggtt:
		return 4064 * mib
	}
	return g.tileVRAM()
}

// quotas lists the pools that a GT has.
func (g *gpu) quotas(gt int) []knob {
	var pools []knob
	for k := range quotaCount {
		if g.capacity(gt, k) > 0 {
			pools = append(pools, k)
		}
	}
	return pools
}

func (g *gpu) alignment(k knob) uint64 {
	switch {
	case k == vram:
		return 2 * mib
	case k == ggtt && g.discrete():
		return 64 * kib
	case k == ggtt:
		return 4 * kib
	}
	return 1
}

// free is what no VF has, the PF's spare included.
func (g *gpu) free(gt int, k knob) uint64 {
	free := g.capacity(gt, k)
	for _, v := range g.vfs {
		free -= v.gts[gt][k]
	}
	return free
}

// available is the largest quota that can be allocated.
func (g *gpu) available(gt int, k knob) uint64 {
	free := g.free(gt, k)
	return roundDown(free-min(free, g.pfGTs[gt][k]), g.alignment(k))
}

func (v *vf) total(k knob) uint64 {
	var total uint64
	for _, s := range v.gts {
		total += s[k]
	}
	return total
}

// set changes one knob. A quota is freed before it is allocated again, so a failure leaves 0.
func (v *vf) set(gt int, k knob, value uint64) error {
	g := v.gpu
	switch {
	case g.refusesAsWedged():
		return syscall.ECANCELED
	case k >= quotaCount:
		v.gts[gt][k] = capSchedule(k, value)
		return nil
	case k == ggtt && !g.onXe() && value > g.capacity(gt, k):
		return syscall.E2BIG
	case value == 0 && v.gts[gt][k] == 0:
		return nil
	}
	if !g.onXe() {
		// i915 uses no memory again before the scrub that it has queued for it.
		v.outlastScrub()
	}
	v.checkResize(gt, k)
	v.gts[gt][k] = 0
	if k == vram && v.total(vram) == 0 {
		// Whatever the memory held went back to the PF with it.
		v.leaving, v.users, v.fresh = nil, v.tenants(), false
	}
	if value > g.available(gt, k) {
		if g.onXe() {
			return syscall.ENOSPC
		}
		return syscall.EDQUOT
	}
	v.allocate(gt, k, value)
	return nil
}

func (v *vf) allocate(gt int, k knob, value uint64) {
	g := v.gpu
	if k == vram && value > 0 {
		if g.host.trip(FaultShortQuota, v.name, g.pf.name) != nil {
			value = max(value/2, 1)
		}
		v.fresh = g.onXe()
	}
	v.gts[gt][k] = roundDown(value+g.alignment(k)-1, g.alignment(k))
}

// setPF changes a spare or a scheduling value of the PF.
func (g *gpu) setPF(gt int, k knob, value uint64) error {
	switch {
	case g.refusesAsWedged():
		return syscall.ECANCELED
	case k >= quotaCount:
		value = capSchedule(k, value)
	case value < minimumSpares()[k]:
		return syscall.EINVAL
	}
	g.pfGTs[gt][k] = value
	return nil
}

// capSchedule applies the firmware's limit of 100 s.
func capSchedule(k knob, value uint64) uint64 {
	if k == quantum {
		return min(value, 100_000)
	}
	return min(value, 100_000_000)
}

// complete reports whether the VF has all that it needs on a GT. Doorbells are optional.
func (v *vf) complete(gt int) bool {
	for _, k := range v.gpu.quotas(gt) {
		if k != doorbells && v.gts[gt][k] == 0 {
			return false
		}
	}
	return true
}

// usable reports whether a DRM driver can probe the VF. xe needs every GT; i915 makes do with one.
func (v *vf) usable() bool {
	complete := 0
	for gt := range v.gts {
		if v.complete(gt) {
			complete++
		}
	}
	return complete == len(v.gts) || (complete > 0 && !v.gpu.onXe())
}

// addKnobs adds a file for each knob of one GT. Quotas get suffix after their name.
func (g *gpu) addKnobs(dir *node, gt int, suffix string, file func(knob) *node) {
	for _, k := range g.quotas(gt) {
		dir.put(k.String()+suffix, file(k))
	}
	dir.put(quantum.String(), file(quantum))
	dir.put(timeout.String(), file(timeout))
}

// policy is a firmware setting of a GT that the model stores but does not act on.
func (g *gpu) policy(key string) *node {
	return number(32, func() uint64 { return g.policies[key] }, func(value uint64) error {
		g.policies[key] = value
		return nil
	})
}

func roundDown(value, unit uint64) uint64 { return value - value%unit }

func floorPowerOfTwo(value uint64) uint64 {
	if value == 0 {
		return 0
	}
	return 1 << (bits.Len64(value) - 1)
}
