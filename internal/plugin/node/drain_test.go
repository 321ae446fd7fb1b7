package node_test

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/nodetest"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
)

func TestDrain(t *testing.T) {
	const limit = time.Minute
	drain := func(t *testing.T, r *nodetest.Rig) error {
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		t.Cleanup(cancel)
		return r.Node.Drain(ctx)
	}
	simtest.Each(t, simtest.WithVFs(), func(t *testing.T, gpu sim.GPU) {
		const lingering, returning, reserved = "0000:10:00.0", "0000:11:00.0", "0000:12:00.0"
		r := nodetest.Start(t, gpu, sim.GPU{Preset: "arc-pro-b60", Count: 3, Address: lingering})
		r.Reserve("reserved", r.OneOf(0, reserved, 0, 0))
		r.Run("a", r.OneOf(0, r.Status().GPUs[0].Address, 0, 0), r.OneOf(0, lingering, 0, 0), forVM(r.Whole(returning)))
		r.Release("a")
		assert.NoError(t, os.WriteFile(r.SpecFile("stray"), nil, 0o600))
		assert.NoError(t, drain(t, r))
		r.WantClean()
		wantDriver(t, r, returning, "xe")
		if files, err := os.ReadDir(r.CDIRoot); err != nil || len(files) > 0 {
			t.Errorf("the CDI directory has %v, error %v", files, err)
		}
		r.Settle()
		r.WantClean()
		if nodetest.Wait(limit); r.GPU(reserved).NumVFs == 0 {
			t.Error("the drain outlasted its context")
		}
	})
	simtest.Run(t, "leaves what claims hold", func(t *testing.T) {
		r := nodetest.Start(t, twoFlex)
		claim, _ := r.Run("a", r.OneOf(0, first, 0, 0), forVM(r.Whole(second)))
		writes := r.Writes()
		assert.NoError(t, drain(t, r))
		if r.Settle(); r.Writes() != writes || len(r.Containers(claim)) != 2 {
			t.Error("the hardware changed")
		}
	})
	simtest.Run(t, "says what is in its way", func(t *testing.T) {
		r := nodetest.Start(t, flex)
		r.Run("vm", forVM(r.OneOf(0, first, 0, 0)))
		assert.NoError(t, r.Node.Unprepare("vm"))
		assert.ErrorContains(t, drain(t, r), "a VM still has it open")
	})
}
