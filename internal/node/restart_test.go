package node_test

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/intelgpudra/intel-gpu-dra/internal/node"
	"github.com/intelgpudra/intel-gpu-dra/internal/node/nodetest"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
	"github.com/intelgpudra/intel-gpu-dra/internal/sysfs"
)

func TestRestartChangesNoHardware(t *testing.T) {
	for name, test := range map[string]struct {
		meanwhile func(*nodetest.Rig) error
		rebuilt   bool
	}{
		"with all intact":           {meanwhile: func(*nodetest.Rig) error { return nil }},
		"with an emptied ledger":    {meanwhile: func(r *nodetest.Rig) error { r.Ledger.Spec.AllocatedClaims = nil; return nil }},
		"with the CDI specs gone":   {meanwhile: func(r *nodetest.Rig) error { return os.RemoveAll(r.CDIRoot) }},
		"with a lost checkpoint":    {func(r *nodetest.Rig) error { return os.Remove(r.Checkpoint.Path) }, true},
		"with a damaged checkpoint": {func(r *nodetest.Rig) error { return os.Truncate(r.Checkpoint.Path, 40) }, true},
		"with a lost checkpoint and a lagging ledger": {func(r *nodetest.Rig) error {
			r.Ledger.Spec.PreparedClaims = nil
			return os.Remove(r.Checkpoint.Path)
		}, true},
	} {
		t.Run(name, func(t *testing.T) {
			simtest.Each(t, simtest.WithVFs(), func(t *testing.T, gpu sim.GPU) {
				r := nodetest.Start(t, flex, gpu)
				other := slices.DeleteFunc(r.Status().GPUs, func(g sim.GPUStatus) bool { return g.Address == first })[0].Address
				claim, _ := r.Run("a", r.OneOf(0, other, 0, 0), r.Share(first, 1024, 100))
				containers, offers, writes := r.Containers(claim), r.Node.Report().Offers, r.Writes()
				r.Stop()
				must(t, test.meanwhile(r))
				r.Restart()
				nodetest.Wait(2 * nodetest.Linger)
				if diff := cmp.Diff(containers, r.Containers(claim)) + cmp.Diff(offers, r.Node.Report().Offers); diff != "" {
					t.Error(diff)
				}
				must(t, r.Prepare(claim))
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
			must(t, r.Prepare(claim))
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
		must(t, os.WriteFile(r.Checkpoint.Path, []byte(`{"version":99}`), 0o600))
		_, err := r.OpenNode()
		simtest.WantError(t, err, "later release")
	})
	simtest.Run(t, "removes the spec of an unknown claim", func(t *testing.T) {
		r := nodetest.Start(t, flex)
		must(t, os.WriteFile(r.SpecFile("stray"), nil, 0o600))
		r.Restart()
		wantNoSpec(t, r, "stray")
	})
}

func TestReboot(t *testing.T) {
	simtest.Each(t, simtest.WithVFs(), func(t *testing.T, gpu sim.GPU) {
		r := nodetest.Start(t, gpu)
		claim, before := r.Run("a", r.OneOf(0, r.Status().GPUs[0].Address, 0, 0))
		r.Reboot()
		r.Restart()
		must(t, r.Prepare(claim))
		if after := r.Enter(claim); after[0].MemoryMiB != before[0].MemoryMiB {
			t.Errorf("the VF had %d MiB and has %d", before[0].MemoryMiB, after[0].MemoryMiB)
		}
		r.Release("a")
		r.WantNothingLeft()
	})
	simtest.Run(t, "makes VFs of the same count someone else's", func(t *testing.T) {
		r := nodetest.Start(t, flex)
		r.Run("a", r.OneOf(16, first, 0, 0))
		r.Reboot()
		r.Write(sysfs.Device(first, "sriov_numvfs"), "16")
		writes := r.Writes()
		r.Restart()
		r.Release("a")
		if nodetest.Wait(2 * nodetest.Linger); r.Writes() != writes {
			t.Error("the admin's VFs were changed")
		}
	})
}
