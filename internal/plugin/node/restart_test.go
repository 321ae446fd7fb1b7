package node_test

import (
	"errors"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/nodetest"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func TestRestartChangesNoHardware(t *testing.T) {
	loseBoth := func(r *nodetest.Rig) error {
		return errors.Join(os.Remove(r.Checkpoint.Path), os.Remove(r.Checkpoint.Spare))
	}
	for name, test := range map[string]struct {
		meanwhile func(*nodetest.Rig) error
		rebuilt   bool
	}{
		"with all intact":                    {meanwhile: func(*nodetest.Rig) error { return nil }},
		"with an emptied GpuAllocationState": {meanwhile: func(r *nodetest.Rig) error { r.NodeState.Spec.AllocatedClaims = nil; return nil }},
		"with the CDI specs gone":            {meanwhile: func(r *nodetest.Rig) error { return os.RemoveAll(r.CDIRoot) }},
		"with a lost checkpoint":             {func(r *nodetest.Rig) error { return os.Remove(r.Checkpoint.Path) }, true},
		"with a damaged checkpoint":          {func(r *nodetest.Rig) error { return os.Truncate(r.Checkpoint.Path, 40) }, true},
		"with an empty checkpoint":           {func(r *nodetest.Rig) error { return os.Truncate(r.Checkpoint.Path, 0) }, true},
		"with a lost checkpoint and an emptied GpuAllocationState": {func(r *nodetest.Rig) error {
			r.NodeState.Spec = v1alpha2.GpuAllocationStateSpec{}
			return os.Remove(r.Checkpoint.Path)
		}, true},
		"with both copies lost":                   {loseBoth, true},
		"with both copies and the CDI specs lost": {func(r *nodetest.Rig) error { return errors.Join(loseBoth(r), os.Remove(r.SpecFile("a"))) }, true},
		"with both copies lost and a lagging GpuAllocationState": {func(r *nodetest.Rig) error {
			r.NodeState.Spec.PreparedClaims = nil
			return loseBoth(r)
		}, true},
	} {
		t.Run(name, func(t *testing.T) {
			simtest.Each(t, simtest.WithVFs(), func(t *testing.T, gpu sim.GPU) {
				r := nodetest.Start(t, flex, gpu)
				other := slices.DeleteFunc(r.Status().GPUs, func(g sim.GPUStatus) bool { return g.Address == first })[0].Address
				claim, _ := r.Run("a", r.OneOf(0, other, 0, 0), r.Share(first, 1024, 100))
				containers, offers, writes := r.Containers(claim), r.Node.Report().Offers, r.Writes()
				r.Stop()
				assert.NoError(t, test.meanwhile(r))
				r.Restart()
				nodetest.Wait(2 * nodetest.Linger)
				if diff := cmp.Diff(containers, r.Containers(claim)) + cmp.Diff(offers, r.Node.Report().Offers); diff != "" {
					t.Error(diff)
				}
				assert.NoError(t, r.Prepare(claim))
				if r.Writes() != writes || slices.Contains(r.Warnings(), node.ReasonCheckpointRebuilt) != test.rebuilt {
					t.Errorf("made %d writes and warned of %v", r.Writes()-writes, r.Warnings())
				}
				r.Release("a")
				r.WantNothingLeft()
			})
		})
	}
}

func TestRestartInTheMiddleOfAHandover(t *testing.T) {
	simtest.Each(t, simtest.WithVFs(), func(t *testing.T, gpu sim.GPU) {
		r := nodetest.Start(t, gpu)
		address := r.Status().GPUs[0].Address
		r.Run("neighbour", r.OneOf(0, address, 0, 0))
		for _, delay := range []time.Duration{0, 10, 50, 150, 400, 1050, 1200, 2100} {
			r.Run("earlier", r.OneOf(0, address, 0, 0))
			r.Release("earlier")
			claim := r.Reserve("later", r.OneOf(0, address, 0, 0))
			nodetest.Wait(delay * time.Millisecond)
			r.Restart()
			assert.NoError(t, r.Prepare(claim))
			r.Enter(claim)
			r.Release("later")
		}
		r.Release("neighbour")
		r.WantNothingLeft()
	})
}

func TestStart(t *testing.T) {
	simtest.Run(t, "refuses the checkpoint of a later release", func(t *testing.T) {
		r := nodetest.New(t, flex)
		assert.NoError(t, os.WriteFile(r.Checkpoint.Path, []byte(`{"version":99}`), 0o600))
		_, err := r.OpenNode()
		assert.ErrorContains(t, err, "later release")
	})
	simtest.Run(t, "knows lingering VFs for its own without a checkpoint", func(t *testing.T) {
		r := nodetest.Start(t, flex)
		r.Run("a", r.OneOf(0, first, 0, 0))
		r.Release("a")
		r.Settle()
		r.Stop()
		assert.NoError(t, errors.Join(os.Remove(r.Checkpoint.Path), os.Remove(r.Checkpoint.Spare)))
		r.Restart()
		r.Run("b", r.Whole(first))
	})
	simtest.Run(t, "sets a damaged checkpoint aside", func(t *testing.T) {
		r := nodetest.New(t, flex)
		assert.NoError(t, os.WriteFile(r.Checkpoint.Path, []byte("evidence"), 0o600))
		r.Restart()
		if kept, err := os.ReadFile(r.Checkpoint.Path + ".damaged"); string(kept) != "evidence" {
			t.Errorf("kept %q, error %v", kept, err)
		}
	})
	simtest.Run(t, "serves running claims on a full disk, and the rest once there is room", func(t *testing.T) {
		r := nodetest.Start(t, flex)
		running, _ := r.Run("running", r.OneOf(0, first, 1024, 0))
		r.Stop()
		assert.NoError(t, os.Truncate(r.Checkpoint.Path, 0))
		full := r.FullDisk("fill checkpoint")
		full.Store(true)
		writes := r.Writes()
		r.Restart()
		assert.NoError(t, r.Prepare(running))
		later := r.Reserve("later", r.OneOf(0, first, 2048, 0))
		assert.ErrorContains(t, r.Prepare(later), "no space left")
		if r.Writes() != writes || !slices.Contains(r.Warnings(), node.ReasonCheckpointNotSaved) {
			t.Errorf("made %d writes and warned of %v", r.Writes()-writes, r.Warnings())
		}
		full.Store(false)
		nodetest.Wait(nodetest.LastRetry)
		assert.NoError(t, r.Prepare(later))
		r.Release("running", "later")
		r.WantNothingLeft()
	})
	simtest.Run(t, "removes the spec of an unknown claim", func(t *testing.T) {
		r := nodetest.Start(t, flex)
		assert.NoError(t, os.WriteFile(r.SpecFile("stray"), nil, 0o600))
		r.Restart()
		wantNoSpec(t, r, "stray")
	})
}
