package node_test

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/nodetest"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
)

// startOnReleasedCheckpoint starts a node on a checkpoint that release a8a3842 wrote. Two claims are
// "expected" there: running, which that release had prepared, and waiting, which it had not.
func startOnReleasedCheckpoint(t *testing.T, meanwhile func(*testing.T, *nodetest.Rig)) (r *nodetest.Rig, running, waiting ledger.Claim) {
	t.Helper()
	r = nodetest.New(t, sim.GPU{Preset: "flex-170", Count: 3})
	r.Configure = func(c *node.Config) { c.BootID = "first-boot" }
	r.Restart()
	running, _ = r.Run("running", r.Whole(first))
	waiting = r.Reserve("waiting", r.Whole(second))
	r.Stop()
	stored, err := os.ReadFile("checkpoint/testdata/expected.json")
	assert.NoError(t, errors.Join(err, os.WriteFile(r.Checkpoint.Path, stored, 0o600), os.WriteFile(r.Checkpoint.Spare, stored, 0o600)))
	if meanwhile != nil {
		meanwhile(t, r)
	}
	r.Restart()
	return r, running, waiting
}

func TestAnExpectedClaimOfAnEarlierRelease(t *testing.T) {
	for name, fault := range map[string]func(*testing.T, *nodetest.Rig){
		"a restart":                nil,
		"a power cut":              func(_ *testing.T, r *nodetest.Rig) { r.Reboot(); r.Configure = nil },
		"the checkpoint's loss":    func(t *testing.T, r *nodetest.Rig) { assert.NoError(t, os.Remove(r.Checkpoint.Path)) },
		"an emptied CDI directory": func(t *testing.T, r *nodetest.Rig) { assert.NoError(t, os.RemoveAll(r.CDIRoot)) },
	} {
		simtest.Run(t, "keeps its GPU from a wrong reservation after "+name, func(t *testing.T) {
			r, running, _ := startOnReleasedCheckpoint(t, fault)
			r.NodeState.Spec.AllocatedClaims["rival"] = r.NodeState.Spec.AllocatedClaims["running"]
			delete(r.NodeState.Spec.AllocatedClaims, "running")
			r.Deliver()
			assert.ErrorContains(t, r.Prepare(nodetest.Claim("rival", r.Whole(first))), "test/running")
			assert.NoError(t, r.Prepare(running))
			r.Enter(running)
		})
	}
	simtest.Run(t, "is saved as prepared, with its pods, and no hardware changes", func(t *testing.T) {
		r, running, _ := startOnReleasedCheckpoint(t, nil)
		r.Enter(running)
		saved, err := os.ReadFile(r.Checkpoint.Path)
		assert.NoError(t, err)
		assert.Equal(t, false, bytes.Contains(saved, []byte(`"expected"`)))
		assert.Equal(t, []string{"pod-of-running"}, r.Saved().Claims["running"].Pods)
		assert.Equal(t, []string{"pod-of-waiting"}, r.Saved().Claims["waiting"].Pods)
		if report := r.Rescan(); r.Writes()+len(r.Warnings())+len(report.Lost) > 0 {
			t.Errorf("made %d writes, warned of %v and lost %v", r.Writes(), r.Warnings(), report.Lost)
		}
	})
	simtest.Run(t, "can still be prepared, and so can new claims", func(t *testing.T) {
		r, _, waiting := startOnReleasedCheckpoint(t, nil)
		assert.NoError(t, r.Prepare(waiting))
		r.Enter(waiting)
		r.Run("new", r.OneOf(0, r.Status().GPUs[2].Address, 0, 0))
		assert.Equal(t, 0, len(r.Rescan().Dormant))
		r.Release("running", "waiting", "new")
		r.WantNothingLeft()
	})
	simtest.Run(t, "can be abandoned only if it was never prepared", func(t *testing.T) {
		r, _, _ := startOnReleasedCheckpoint(t, nil)
		assert.NoError(t, errors.Join(r.Node.ReleaseDormant("running"), r.Node.ReleaseDormant("waiting")))
		assert.Equal(t, []string{"running"}, slices.Collect(maps.Keys(r.Saved().Claims)))
		r.Deallocate("waiting")
		r.Run("next", r.Whole(second))
	})
	simtest.Run(t, "holds up no other claim if it was never prepared", func(t *testing.T) {
		r, _, _ := startOnReleasedCheckpoint(t, nil)
		claim := r.Reserve("new", r.Whole(r.Status().GPUs[2].Address))
		began := time.Now()
		assert.NoError(t, r.Prepare(claim))
		assert.Equal(t, 0, time.Since(began))
		assert.Equal(t, 0, len(r.Saved().FormerNodes))
	})
	simtest.Run(t, "can still be abandoned after a second restart", func(t *testing.T) {
		r, _, _ := startOnReleasedCheckpoint(t, nil)
		r.Restart()
		r.Deallocate("waiting")
		assert.NoError(t, r.Node.ReleaseDormant("waiting"))
		r.Release("running")
		r.WantNothingLeft()
	})
}
