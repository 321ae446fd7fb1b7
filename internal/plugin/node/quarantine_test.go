package node_test

import (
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
		r.Node.Expect(b)
		assert.NoError(t, r.Inject(sim.Fault{Kind: sim.FaultUnbind, Address: first}))
		rebound := sim.Fault{Kind: sim.FaultUnbind, Address: second}
		assert.NoError(t, r.Inject(rebound))
		assert.NoError(t, r.Clear(rebound))
		r.Rescan()
		assert.ErrorContains(t, r.Prepare(b), exposedToA)
		// This turns an expected claim into a dormant one.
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
