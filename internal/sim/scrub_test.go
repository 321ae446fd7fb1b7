package sim_test

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
)

func TestScrub(t *testing.T) {
	const (
		reset        = devices + vf1 + "/reset"
		resetAndWait = debugfs + "sriov/vf1/reset"
		stop         = admin + "vf1/stop"
		control      = debugfs + "gt0/vf1/control"
	)
	// dirty starts from an unbound VF that holds a tenant's data, on a GPU that suffers from a fault.
	dirty := func(gpus string, fault sim.Fault, run func(rig)) scenario {
		return scenario{gpus: strings.Replace(gpus, "}", ", existingVFs: 4}", 1), delays: sim.RealDelays(), run: func(r rig) {
			r.useVF("a")
			r.unbind(vf1)
			fault.Address = pf0
			r.must(r.Inject(fault))
			run(r)
		}}
	}
	isDirty := func(r rig, want bool) { r.t.Helper(); equal(r.t, "dirty", r.vf(0).Dirty, want) }
	slow, tooSlow, fails := sim.Fault{Kind: sim.FaultScrubSlow}, sim.Fault{Kind: sim.FaultScrubSlow, Value: 6}, sim.Fault{Kind: sim.FaultScrubFails}
	play(t, map[string]scenario{
		"debugfs joins a reset": dirty(b60, slow, func(r rig) { r.set(reset, 1); r.set(resetAndWait, 1); isDirty(r, false) }),
		"7.2 calls that an error": dirty(b60v72, slow, func(r rig) {
			r.set(reset, 1)
			r.refuses(resetAndWait, "1", syscall.EUCLEAN)
			r.set(resetAndWait, 1)
		}),
		"debugfs tells of a failure":      dirty(b60, fails, func(r rig) { r.refuses(resetAndWait, "1", syscall.EUCLEAN); isDirty(r, true) }),
		"xe-vfio-pci waits":               dirty(b60, slow, func(r rig) { r.bind(vf1, "xe-vfio-pci"); r.set(reset, 1); isDirty(r, false) }),
		"xe-vfio-pci gives up in silence": dirty(b60, tooSlow, func(r rig) { r.bind(vf1, "xe-vfio-pci"); r.set(reset, 1); isDirty(r, true) }),
		"a VF stays stopped if its scrub fails": dirty(b60, fails, func(r rig) {
			r.bind(vf1, "xe-vfio-pci")
			r.set(stop, 1)
			r.set(reset, 1)
			r.refuses(stop, "1", syscall.EUCLEAN)
		}),
		"a VF stays paused until its scrub ends": dirty(b60v618, slow, func(r rig) {
			r.write(control, "pause")
			r.set(reset, 1)
			r.refuses(control, "pause", syscall.ESTALE)
			time.Sleep(3 * time.Second)
			r.write(control, "pause")
		}),
		"i915 frees no memory before its scrub": dirty(flex, slow, func(r rig) { r.set(reset, 1); r.set(iov+"vf1/gt/lmem_quota", 0); isDirty(r, false) }),
	})
}
