package node

import (
	"errors"
	"maps"
	"slices"
	"testing"

	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/hang"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/cdi"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func TestSpecRepair(t *testing.T) {
	devicesOn := func(render string) []cdi.Device {
		return []cdi.Device{{Mode: v1alpha2.ModeWhole, Functions: []cdi.Function{{Address: "gpu", Render: cdi.Node{Path: "dri/" + render}}}}}
	}
	errMissing := errors.New("missing")
	for name, c := range map[string]struct {
		found             string
		findErr, readyErr error
		// meanwhile runs while the kernel is asked.
		meanwhile              func(*specWriter) error
		wantListed, wantFormer []string
	}{
		"keeps a spec that is right":        {found: "renderD128", wantListed: []string{"renderD128"}},
		"and that of a GPU which hangs":     {findErr: hang.ErrNoAnswer, wantListed: []string{"renderD128"}},
		"follows a new number":              {found: "renderD129", wantListed: []string{"renderD129"}, wantFormer: []string{"renderD128"}},
		"removes the spec of a missing GPU": {findErr: errMissing, wantFormer: []string{"renderD128"}},
		"and of hardware that is not ready": {found: "renderD128", readyErr: errMissing, wantFormer: []string{"renderD128"}},
		"writes none for a claim that has just ended": {found: "renderD129", meanwhile: func(w *specWriter) error {
			defer w.store.Apply(func(cp *checkpoint.State) { cp.RemoveClaim("a") })
			return w.remove("a")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			dir, err := cdi.Open(t.TempDir(), cdi.None, "")
			assert.NoError(t, err)
			w := &specWriter{store: storeOf(holding("a", "boot", wholeGPU)), dir: dir, clock: clock.RealClock{}, written: map[string]*spec{}}
			w.ready = func(string, []v1alpha2.AllocatedGpu) error { return c.readyErr }
			w.find = func(_ string, claim checkpoint.Claim) (checkpoint.Claim, []cdi.Device, error) {
				if c.meanwhile != nil {
					assert.NoError(t, c.meanwhile(w))
				}
				return claim, devicesOn(c.found), c.findErr
			}
			assert.NoError(t, w.write("a", devicesOn("renderD128")))

			assert.NoError(t, w.repair())
			cp := w.store.Current()
			assert.Equal(t, c.wantListed, slices.Sorted(maps.Keys(dir.HeldNodes("a"))))
			assert.Equal(t, c.wantListed, slices.Sorted(maps.Keys(cp.HeldNodes["a"])))
			assert.Equal(t, c.wantFormer, slices.Sorted(maps.Keys(cp.FormerNodes["a"])))
		})
	}
}
