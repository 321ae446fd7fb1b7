package node_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/nodetest"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
)

func TestReboot(t *testing.T) {
	simtest.Each(t, simtest.WithVFs(), func(t *testing.T, gpu sim.GPU) {
		r := nodetest.Start(t, gpu)
		claim, before := r.Run("a", r.OneOf(0, r.Status().GPUs[0].Address, 0, 0))
		r.Reboot()
		r.Restart()
		assert.NoError(t, r.Prepare(claim))
		if after := r.Enter(claim); after[0].MemoryMiB != before[0].MemoryMiB {
			t.Errorf("the VF had %d MiB and has %d", before[0].MemoryMiB, after[0].MemoryMiB)
		}
		r.Release("a")
		r.WantNothingLeft()
	})
	simtest.Run(t, "lets only claims be abandoned that have not come back", func(t *testing.T) {
		r := nodetest.Start(t, twoFlex)
		back, _ := r.Run("back", r.Whole(first))
		r.Run("gone", r.Whole(second))
		r.Reboot()
		r.Restart()
		assert.NoError(t, errors.Join(r.Prepare(back), r.Node.ReleaseDormant("back"), r.Node.ReleaseDormant("gone")))
		if claims := r.Saved().Claims; len(claims) != 1 || claims["back"].Name == "" {
			t.Errorf("the claims are %v", claims)
		}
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

// One GPU has VFs of two sizes and one in a VM, and another is in a VM whole.
func TestRebootInAnyOrderWithoutTheController(t *testing.T) {
	for _, order := range [][]int{{0, 1, 2, 3}, {3, 2, 1, 0}, {1, 3, 0, 2}, {2, 0, 3, 1}, {2}} {
		for _, gpu := range []sim.GPU{{Preset: "flex-170", Count: 2}, {Preset: "arc-pro-b60", Count: 2}} {
			simtest.Run(t, fmt.Sprint(gpu.Preset, order), func(t *testing.T) {
				r := nodetest.Start(t, gpu)
				var claims []ledger.Claim
				var before []simtest.Function
				for i, result := range []ledger.Result{
					r.OneOf(0, first, 512, 100), r.OneOf(0, first, 2048, 200), forVM(r.OneOf(0, first, 1024, 50)), forVM(r.Whole(second)),
				} {
					claim, functions := r.Run(fmt.Sprint("claim-", i), result)
					claims, before = append(claims, claim), append(before, functions[0])
				}
				r.Reboot()
				r.NodeState.Spec.AllocatedClaims = nil
				r.Restart()

				size := func(f simtest.Function) string {
					if f.VF == nil {
						return fmt.Sprint(f.GPU.Address, f.GPU.Driver)
					}
					return fmt.Sprint(f.VF.Address, f.VF.Driver, f.MemoryMiB, f.VF.QuantumMs)
				}
				renumbered := false
				for _, i := range order {
					assert.NoError(t, r.Prepare(claims[i]))
					after := r.Enter(claims[i])[0]
					if size(after) != size(before[i]) {
						t.Errorf("claim %d had %s and has %s", i, size(before[i]), size(after))
					}
					renumbered = renumbered || !slices.Equal(after.Nodes, before[i].Nodes)
				}
				if !renumbered {
					t.Error("the reboot moved no device number")
				}
				for _, claim := range claims {
					r.Release(claim.UID)
				}
				r.WantNothingLeft()
			})
		}
	}
}
