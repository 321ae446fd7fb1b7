package node_test

import (
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/nodetest"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
)

// The kubelet frees a full disk by ending pods.
func TestClaimsEndOnAFullDisk(t *testing.T) {
	for kind, result := range map[string]func(*nodetest.Rig) ledger.Result{
		"whole": func(r *nodetest.Rig) ledger.Result { return r.Whole(first) },
		"VF":    func(r *nodetest.Rig) ledger.Result { return r.OneOf(0, first, 0, 0) },
		"VM":    func(r *nodetest.Rig) ledger.Result { return forVM(r.Whole(first)) },
	} {
		for then, restarts := range map[string]bool{"and there is room again": false, "and the plugin restarts first": true} {
			simtest.Run(t, kind+", "+then, func(t *testing.T) {
				r := nodetest.New(t, flex)
				full := r.FullDisk("fill")
				r.Restart()
				r.Run("a", result(r))
				full.Store(true)
				r.Release("a")
				wantNoSpec(t, r, "a")
				next := r.Reserve("next", result(r))
				assert.ErrorContains(t, r.Prepare(next), "no space left")

				if restarts {
					r.Restart()
					// The disk still has the claim, and the kubelet will not unprepare it again.
					assert.NoError(t, r.Node.ReleaseDormant("a"))
					r.Sync()
				}
				full.Store(false)
				nodetest.Wait(nodetest.LastRetry)
				assert.NoError(t, r.Prepare(next))
				enterClean(t, r, next)
				r.Release("next")
				r.WantNothingLeft()
			})
		}
	}
}
