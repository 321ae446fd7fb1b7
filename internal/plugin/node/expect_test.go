package node_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/nodetest"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
)

func wantSaved(t *testing.T, r *nodetest.Rig, want string) {
	t.Helper()
	saved := r.Saved()
	if got := fmt.Sprint("prepared ", slices.Sorted(maps.Keys(saved.Claims)), ", expected ", slices.Sorted(maps.Keys(saved.Expected))); got != want {
		t.Fatalf("the disk has %s, and not %s", got, want)
	}
}

func TestAnExpectedClaim(t *testing.T) {
	// start expects a claim for the first GPU. Once the disk is full, the checkpoint cannot be saved.
	start := func(t *testing.T) (r *nodetest.Rig, claim ledger.Claim, full *atomic.Bool) {
		r = nodetest.New(t, twoFlex)
		full = r.FullDisk("checkpoint")
		r.Restart()
		claim = r.Reserve("a", r.Whole(first))
		r.Node.Expect(claim)
		wantSaved(t, r, "prepared [], expected [a]")
		return r, claim, full
	}

	simtest.Run(t, "is prepared without the disk, which the next scan brings up to date", func(t *testing.T) {
		r, claim, full := start(t)
		full.Store(true)
		assert.NoError(t, r.Prepare(claim))
		r.Enter(claim)
		full.Store(false)
		r.Rescan()
		wantSaved(t, r, "prepared [a], expected []")
		r.Release("a")
		r.WantNothingLeft()
	})
	simtest.Run(t, "needs the disk after a save has failed", func(t *testing.T) {
		r, _, full := start(t)
		full.Store(true)
		other := r.Reserve("b", r.Whole(second))
		r.Node.Expect(other)
		if err := r.Prepare(other); !errors.Is(err, syscall.ENOSPC) {
			t.Errorf("got %v", err)
		}
	})
	for name, fault := range map[string]func(*testing.T, *nodetest.Rig){
		"a restart":                func(*testing.T, *nodetest.Rig) {},
		"a power cut":              func(_ *testing.T, r *nodetest.Rig) { r.Reboot() },
		"the checkpoint's loss":    func(t *testing.T, r *nodetest.Rig) { assert.NoError(t, os.Remove(r.Checkpoint.Path)) },
		"an emptied CDI directory": func(t *testing.T, r *nodetest.Rig) { assert.NoError(t, os.RemoveAll(r.CDIRoot)) },
	} {
		simtest.Run(t, "keeps its GPU from a wrong ledger after Prepare and "+name, func(t *testing.T) {
			r, claim, _ := start(t)
			assert.NoError(t, r.Prepare(claim))
			r.Stop()
			fault(t, r)
			r.Deallocate("a")
			rival := nodetest.Claim("rival", r.Whole(first))
			r.Allocate(rival)
			r.Decide()
			r.Restart()
			if err := r.Prepare(rival); err == nil || !strings.Contains(err.Error(), "test/a") {
				t.Errorf("the rival got %v", err)
			}
			assert.NoError(t, r.Prepare(claim))
			r.Enter(claim)
		})
	}
	simtest.Run(t, "can be abandoned after restarts, if it was never prepared", func(t *testing.T) {
		r, _, _ := start(t)
		r.Restart()
		r.Restart()
		r.Deallocate("a")
		assert.NoError(t, r.Node.Abandon("a"))
		r.WantNothingLeft()
	})
	simtest.Run(t, "cannot be abandoned after Prepare and a restart", func(t *testing.T) {
		r, claim, _ := start(t)
		assert.NoError(t, r.Prepare(claim))
		r.Restart()
		assert.NoError(t, r.Node.Abandon("a"))
		wantSaved(t, r, "prepared [a], expected []")
	})
	simtest.Run(t, "holds nothing, and goes with its reservation", func(t *testing.T) {
		r, _, _ := start(t)
		r.Deallocate("a")
		r.Sync()
		wantSaved(t, r, "prepared [], expected []")
		r.WantNothingLeft()
	})
	simtest.Run(t, "leaves the disk before a rival that the ledger has beside it gets there", func(t *testing.T) {
		r, _, _ := start(t)
		r.Ledger.Spec.AllocatedClaims["rival"] = r.Ledger.Spec.AllocatedClaims["a"]
		r.Deliver()
		rival := nodetest.Claim("rival", r.Whole(first))
		r.Node.Expect(rival)
		wantSaved(t, r, "prepared [], expected [a]")
		assert.NoError(t, r.Prepare(rival))
		wantSaved(t, r, "prepared [rival], expected []")
	})
	simtest.Run(t, "must be reserved, and change no hardware", func(t *testing.T) {
		r := nodetest.Start(t, twoFlex)
		r.Node.Expect(nodetest.Claim("unreserved", r.Whole(first)), r.Reserve("vf", r.OneOf(0, first, 0, 0)), r.Reserve("vm", forVM(r.Whole(second))))
		wantSaved(t, r, "prepared [], expected []")
	})
}
