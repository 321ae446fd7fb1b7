package node_test

import (
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/nodetest"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
)

// passNumbersOn unbinds the GPU under an idle pod of claim a, and calls takeNumbers.
func passNumbersOn(t *testing.T, r *nodetest.Rig) ledger.Claim {
	t.Helper()
	_, had := r.Run("a", r.Whole(first))
	r.Idle("a")
	assert.NoError(t, r.Inject(sim.Fault{Kind: sim.FaultUnbind, Address: first}))
	return takeNumbers(t, r, had[0])
}

// takeNumbers reserves a VF for claim b, which gets the node numbers of a function that is unbound.
func takeNumbers(t *testing.T, r *nodetest.Rig, had simtest.Function) ledger.Claim {
	t.Helper()
	b := r.Reserve("b", r.OneOf(0, second, 0, 0))
	r.Settle()
	if got, err := r.Function(r.VF(second, 0).Address); err != nil || !slices.Equal(got.Nodes, had.Nodes) {
		t.Fatalf("the numbers of %v did not pass to %v: %v", had.Nodes, got.Nodes, err)
	}
	return b
}

func TestARestartForgetsNoNumberThatHasPassedOn(t *testing.T) {
	for name, before := range map[string]func(*nodetest.Rig){
		"that was noticed":  func(r *nodetest.Rig) { r.Rescan() },
		"that was not seen": func(*nodetest.Rig) {},
	} {
		simtest.Run(t, name, func(t *testing.T) {
			r := nodetest.Start(t, twoFlex)
			passNumbersOn(t, r)
			before(r)
			for range 2 {
				r.Restart()
				if lost := r.Rescan().Lost; len(lost) != 1 || lost["a"].StartedBefore == nil {
					t.Errorf("the containers with the old numbers are not reported: %v", lost)
				}
			}
			r.Release("a")
			if former := r.Saved().FormerNodes; len(former) > 0 {
				t.Errorf("%v outlived the claim", former)
			}
		})
	}
}

// No container outlives a reboot.
func TestARebootForgetsFormerNumbers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := nodetest.Start(t, twoFlex)
		passNumbersOn(t, r)
		if lost := r.Rescan().Lost; len(lost) != 1 {
			t.Fatalf("lost before the reboot: %v", lost)
		}
		r.Reboot()
		assert.NoError(t, r.Inject(sim.Fault{Kind: sim.FaultUnbind, Address: first}))
		r.Restart()
		if lost := r.Rescan().Lost; len(lost) > 0 {
			t.Errorf("lost after the reboot: %v", lost)
		}
	})
}

func TestASpecThatOutlivesARebootLosesNoClaim(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := nodetest.Start(t, twoFlex)
		a, had := r.Run("a", r.Whole(first))
		b, _ := r.Run("b", r.Whole(second))
		r.Stop()
		r.Machine.Reboot()
		full := r.FullDisk("fill")
		full.Store(true)
		r.Restart()
		full.Store(false)
		assert.NoError(t, errors.Join(r.Prepare(a), r.Prepare(b)))
		if got := r.Enter(a); slices.Equal(got[0].Nodes, had[0].Nodes) {
			t.Fatalf("the reboot did not renumber %v", had[0].Nodes)
		}
		if lost := r.Rescan().Lost; len(lost) > 0 {
			t.Errorf("healthy claims are lost: %v", lost)
		}
	})
}

func TestContainersThatStartDuringASlowSaveAreLostToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := nodetest.New(t, twoFlex)
		var slow atomic.Bool
		var specGone time.Time
		r.BeforeWrite = func(write string) error {
			if slow.Load() && strings.HasPrefix(write, "fill checkpoint") {
				time.Sleep(time.Second)
			} else if slow.Load() && strings.HasPrefix(write, "remove gpu.intel.com-claim_a") {
				specGone = time.Now().Truncate(time.Second)
			}
			return nil
		}
		r.Restart()
		passNumbersOn(t, r)
		r.Settle()
		// No worker waits for the lock then, which would stop the fake clock.
		r.Stop()
		slow.Store(true)
		if cutOff := r.Rescan().Lost["a"].StartedBefore; cutOff == nil || !cutOff.Time.Equal(specGone) {
			t.Errorf("containers count until %v, and the spec went at %v", cutOff, specGone)
		}
	})
}

func TestASpecThatCannotBeWrittenForgetsNoNumber(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := nodetest.New(t, twoFlex)
		full := r.FullDisk("fill gpu.intel.com-claim_a")
		r.Restart()
		r.Run("a", r.Whole(first))
		r.Exit("a")
		unbound := sim.Fault{Kind: sim.FaultUnbind, Address: first}
		assert.NoError(t, r.Inject(unbound))
		r.Rescan()

		full.Store(true)
		assert.NoError(t, r.Clear(unbound))
		if err := r.Node.Rescan(nil); !errors.Is(err, unix.ENOSPC) {
			t.Fatalf("the spec was written: %v", err)
		}
		assert.NoError(t, r.Inject(unbound))
		r.Reserve("b", r.OneOf(0, second, 0, 0))
		r.Settle()
		if lost := r.Rescan().Lost; lost["a"].StartedBefore == nil {
			t.Errorf("the containers with the old numbers are not reported: %v", lost)
		}
	})
}

func TestASpecThatCannotBeRemovedForgetsNoNumberThatHasPassedOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := nodetest.New(t, twoFlex)
		stuck := r.FullDisk("remove gpu.intel.com-claim_a")
		r.Restart()
		passNumbersOn(t, r)
		stuck.Store(true)
		for _, change := range []func(){func() {}, func() { r.Release("b"); r.Settle() }} {
			change()
			if err := r.Node.Rescan(nil); !errors.Is(err, unix.ENOSPC) {
				t.Fatalf("the spec was removed: %v", err)
			}
			if lost := r.Node.Report().Lost; lost["a"].StartedBefore == nil {
				t.Errorf("the containers with the old numbers are not reported: %v", lost)
			}
		}
	})
}
