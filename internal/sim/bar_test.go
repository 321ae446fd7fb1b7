package sim_test

import (
	"syscall"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
)

func TestAQuotaAboveTheBAROnTheBackport(t *testing.T) {
	// enable makes 16 VFs, which leaves a BAR of 8 GiB on Flex 170 and of 16 GiB on Max.
	enable := func(r rig, gibByGT map[string]int) {
		for gt, size := range gibByGT {
			for file, value := range map[string]int{"lmem_quota": size * gib, "ggtt_quota": 64 * mib, "contexts_quota": 1024, "exec_quantum_ms": 16} {
				r.set(iov+"vf1/"+gt+"/"+file, value)
			}
		}
		r.set(numVFs, 16)
	}
	const max1550 = "{preset: max-1550}"
	play(t, map[string]scenario{
		"shrinks on one tile": {gpus: flex, want: []sim.ViolationKind{sim.SmallBAR}, run: func(r rig) {
			enable(r, map[string]int{"gt": 12})
			r.holds(iov+"vf1/gt/lmem_quota", 12*gib)
			equal(r.t, "memory", r.memory("renderD129", "i915")[0], 8192)
			r.useVF("a")
		}},
		"fails the probe on one of two": {gpus: max1550, run: func(r rig) {
			enable(r, map[string]int{"gt0": 17, "gt1": 1})
			r.refuses(drivers+"i915/bind", vf1, syscall.EIO)
		}},
		"binds if only the sum is too large": {gpus: max1550, want: []sim.ViolationKind{sim.SmallBAR}, run: func(r rig) {
			enable(r, map[string]int{"gt0": 12, "gt1": 12})
			r.useVF("a")
		}},
	})
}
