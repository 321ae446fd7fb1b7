package node_test

import (
	"errors"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/nodetest"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
)

const exposedToA = "/a can open"

// strayWrites has a container of claim a use its old number, which is now that of the second GPU's VF.
func strayWrites(t *testing.T, r *nodetest.Rig) {
	t.Helper()
	vf, err := r.Function(r.VF(second, 0).Address)
	assert.NoError(t, err)
	file, err := r.Open(vf.Nodes[0], "a")
	assert.NoError(t, err)
	assert.NoError(t, file.Close())
}

// enterClean starts a claim's pod, and fails the test if that finds another's data.
func enterClean(t *testing.T, r *nodetest.Rig, claim ledger.Claim) {
	t.Helper()
	r.Enter(claim)
	if slices.ContainsFunc(r.Violations(), func(v sim.Violation) bool { return v.Kind == sim.OpenedWhileDirty }) {
		t.Errorf("the kernel saw %v", r.Violations())
	}
}

func TestAVFIsNotHandedOverWhileAnothersPodCanOpenIt(t *testing.T) {
	for name, c := range map[string]struct {
		end func(*nodetest.Rig)
		// early is true if the pod ends while Prepare waits, and not between two calls.
		early bool
	}{
		"the claim is released":               {end: func(r *nodetest.Rig) { r.Release("a") }},
		"the claim is released during a call": {end: func(r *nodetest.Rig) { r.Release("a") }, early: true},
		"the claim stays":                     {end: func(r *nodetest.Rig) { r.Exit("a") }},
		"the claim stays during a call":       {end: func(r *nodetest.Rig) { r.Exit("a") }, early: true},
		"the plugin restarts":                 {end: func(r *nodetest.Rig) { r.Exit("a"); r.Restart() }},
	} {
		simtest.Run(t, name, func(t *testing.T) {
			r := nodetest.Start(t, twoFlex)
			b := passNumbersOn(t, r)
			r.Rescan()
			assert.ErrorContains(t, r.Prepare(b), exposedToA)
			strayWrites(t, r)

			if !c.early {
				c.end(r)
			}
			prepared := make(chan error)
			go func() { prepared <- r.Prepare(b) }()
			if c.early {
				nodetest.Wait(time.Second)
				c.end(r)
			}
			assert.NoError(t, <-prepared)
			enterClean(t, r, b)
		})
	}
}

func TestASpecThatNoScanHasCorrectedHoldsUpTheNextClaim(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := nodetest.Start(t, twoFlex)
		b := passNumbersOn(t, r)
		r.Exit("a")
		assert.ErrorContains(t, r.Prepare(b), exposedToA)

		strayWrites(t, r)
		prepared := make(chan error)
		go func() { prepared <- r.Prepare(b) }()
		nodetest.Wait(time.Second)
		r.Release("a")
		assert.NoError(t, <-prepared)
		enterClean(t, r, b)
	})
}

func TestAWholeGPUIsNotHandedOverWhileAnothersPodCanOpenIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := nodetest.Start(t, twoFlex)
		r.Run("a", r.Whole(first))
		r.Idle("a")
		b := r.Reserve("b", r.Whole(second))
		assert.NoError(t, r.Inject(sim.Fault{Kind: sim.FaultUnbind, Address: first}))
		rebound := sim.Fault{Kind: sim.FaultUnbind, Address: second}
		assert.NoError(t, r.Inject(rebound))
		assert.NoError(t, r.Clear(rebound))
		r.Rescan()
		assert.ErrorContains(t, r.Prepare(b), exposedToA)
		r.Restart()
		assert.ErrorContains(t, r.Prepare(b), exposedToA)
		r.Exit("a")
		assert.NoError(t, r.Prepare(b))
	})
}

func TestAPodThatStartedWithTheNewNumbersHoldsUpNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := nodetest.Start(t, twoFlex)
		b := passNumbersOn(t, r)
		r.Exit("a")
		assert.NoError(t, r.Clear(sim.Fault{Kind: sim.FaultUnbind, Address: first}))
		r.Rescan()
		r.Settle()
		r.Enter(nodetest.Claim("a", r.Whole(first)))
		assert.NoError(t, r.Prepare(b))
	})
}

func TestAVFThatIsHandedOverIsNotScrubbedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := nodetest.Start(t, twoFlex)
		b := passNumbersOn(t, r)
		r.Rescan()
		r.Exit("a")
		assert.NoError(t, r.Prepare(b))
		r.Enter(b)
		resets := r.VF(second, 0).Resets
		assert.NoError(t, r.Prepare(b))
		r.Release("a")
		r.Settle()
		if now := r.VF(second, 0).Resets; now != resets {
			t.Errorf("the resets went from %d to %d under a pod", resets, now)
		}
	})
}

// swapIn gives the first GPU's numbers, which an idle pod of claim a has, to the device of a claim b
// that has been handed over.
func swapIn(t *testing.T, r *nodetest.Rig, result ledger.Result) ledger.Claim {
	t.Helper()
	_, had := r.Run("a", r.Whole(first))
	r.Idle("a")
	b, got := r.Run("b", result)
	r.Exit("b")
	rebound := sim.Fault{Kind: sim.FaultUnbind, Address: second}
	if got[0].VF != nil {
		rebound.Address = got[0].VF.Address
	}
	assert.NoError(t, errors.Join(r.Inject(sim.Fault{Kind: sim.FaultUnbind, Address: first}), r.Inject(rebound)))
	if got[0].VF == nil {
		assert.NoError(t, r.Clear(rebound))
	}
	scans(r)
	now, err := r.Function(rebound.Address)
	assert.NoError(t, err)
	assert.Equal(t, had[0].Nodes, now.Nodes)
	return b
}

// scans lets the node see a change, act on it, and see the result.
func scans(r *nodetest.Rig) {
	for range 3 {
		r.Rescan()
		r.Settle()
	}
}

func TestAClaimThatHasStartedWaitsToo(t *testing.T) {
	for name, end := range map[string]func(*nodetest.Rig){
		"until the other's pod ends":  func(r *nodetest.Rig) { r.Exit("a") },
		"until the other is released": func(r *nodetest.Rig) { r.Release("a") },
		"across a restart":            func(r *nodetest.Rig) { r.Restart(); r.Release("a") },
	} {
		for _, mode := range []string{"whole", "VF"} {
			simtest.Run(t, mode+" "+name, func(t *testing.T) {
				r := nodetest.Start(t, twoFlex)
				b := swapIn(t, r, map[string]ledger.Result{"whole": r.Whole(second), "VF": r.OneOf(0, second, 0, 0)}[mode])
				wantNoSpec(t, r, "b")
				assert.ErrorContains(t, r.Prepare(b), exposedToA)
				if mode == "VF" {
					strayWrites(t, r)
				}
				end(r)
				scans(r)
				enterClean(t, r, b)
			})
		}
	}
}

func TestAVFIsScrubbedAfterAPodThatNobodySawReachIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := nodetest.Start(t, twoFlex)
		b := passNumbersOn(t, r)
		strayWrites(t, r)
		r.Release("a")
		assert.NoError(t, r.Prepare(b))
		enterClean(t, r, b)
	})
}

func TestAVFInUseIsNotScrubbedWithItsExposedSibling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := nodetest.Start(t, twoFlex)
		r.Run("a", r.Whole(first))
		r.Idle("a")
		b, got := r.Run("b", r.OneOf(0, second, 0, 0), r.OneOf(0, second, 0, 0))
		assert.NoError(t, errors.Join(r.Inject(sim.Fault{Kind: sim.FaultUnbind, Address: first}), r.Inject(sim.Fault{Kind: sim.FaultUnbind, Address: got[0].VF.Address})))
		scans(r)
		wantNoSpec(t, r, "b")
		r.Release("a")
		scans(r)
		assert.Equal(t, got[1].VF.Resets, r.VF(second, 1).Resets)
		r.Enter(b)
	})
}

func loseBothCopies(t *testing.T, r *nodetest.Rig) {
	t.Helper()
	assert.NoError(t, errors.Join(os.Remove(r.Checkpoint.Path), os.Remove(r.Checkpoint.Spare)))
}

func TestNoLossOfRecordsLetsAPodReachAnothersDevice(t *testing.T) {
	unbound := sim.Fault{Kind: sim.FaultUnbind, Address: first}
	emptyCDI := func(t *testing.T, r *nodetest.Rig) { assert.NoError(t, os.RemoveAll(r.CDIRoot)) }
	// Each leaves the GPU's old numbers free, and an idle pod of claim a with them.
	mishaps := map[string]func(*testing.T, *nodetest.Rig){
		"unbound unseen": func(t *testing.T, r *nodetest.Rig) { r.Stop(); assert.NoError(t, r.Inject(unbound)) },
		"unbound":        func(t *testing.T, r *nodetest.Rig) { assert.NoError(t, r.Inject(unbound)); _ = r.Node.Rescan(nil) },
		"renumbered": func(t *testing.T, r *nodetest.Rig) {
			assert.NoError(t, errors.Join(r.Inject(unbound), r.Clear(unbound)))
			_ = r.Node.Rescan(nil)
		},
	}
	losses := map[string]func(*testing.T, *nodetest.Rig){
		"a full disk":             func(*testing.T, *nodetest.Rig) {},
		"both copies lost":        loseBothCopies,
		"an empty CDI directory":  emptyCDI,
		"all on the node is lost": func(t *testing.T, r *nodetest.Rig) { loseBothCopies(t, r); emptyCDI(t, r) },
	}
	for mishap, happen := range mishaps {
		for loss, lose := range losses {
			simtest.Run(t, mishap+", with "+loss, func(t *testing.T) {
				r := nodetest.New(t, twoFlex)
				full := r.FullDisk("fill")
				r.Restart()
				_, had := r.Run("a", r.Whole(first))
				r.Settle()
				full.Store(loss == "a full disk")
				happen(t, r)
				r.Idle("a")
				r.Stop()
				lose(t, r)
				full.Store(false)
				r.Restart()

				b := takeNumbers(t, r, had[0])
				r.Rescan()
				assert.ErrorContains(t, r.Prepare(b), exposedToA)
				// With no sign of an unbind, nobody is evicted on a guess.
				_, evicted := r.Node.Report().Lost["a"]
				assert.Equal(t, loss != "all on the node is lost", evicted)
				strayWrites(t, r)
				r.Release("a")
				assert.NoError(t, r.Prepare(b))
				enterClean(t, r, b)
			})
		}
	}
}

func TestLostRecordsHoldUpNobodyNeedlessly(t *testing.T) {
	simtest.Run(t, "while the specs tell the numbers", func(t *testing.T) {
		r := nodetest.Start(t, twoFlex)
		r.Run("a", r.Whole(first))
		r.Stop()
		loseBothCopies(t, r)
		r.Restart()
		r.Run("b", r.OneOf(0, second, 0, 0))
		assert.Equal(t, 0, len(r.Rescan().Lost))
	})
	simtest.Run(t, "nor the claims that ran, nor new shares beside them, if all is lost", func(t *testing.T) {
		r := nodetest.Start(t, twoFlex)
		share, _ := r.Run("share", r.Share(first, 1024, 100))
		vf, got := r.Run("vf", r.OneOf(0, second, 0, 0))
		r.Stop()
		loseBothCopies(t, r)
		assert.NoError(t, os.RemoveAll(r.CDIRoot))
		r.Restart()
		r.Enter(share)
		r.Containers(vf)
		r.Exit("vf")
		r.Run("neighbour", r.Share(first, 1024, 100))
		r.Release("share")
		r.Settle()
		assert.Equal(t, got[0].VF.Resets, r.VF(second, 0).Resets)
		r.Release("vf", "neighbour")
		r.WantNothingLeft()
	})
}
