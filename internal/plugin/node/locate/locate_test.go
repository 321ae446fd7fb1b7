package locate_test

import (
	"errors"
	"testing"
	"testing/synctest"

	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/locate"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func TestNodes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := simtest.Boot(t, sim.GPU{Preset: "flex-170"})
		machine, gpu := m.DRM(), simtest.First+"-0x56c0"
		locator := locate.New(machine, clock.RealClock{})
		function, err := m.Function(simtest.First)
		assert.NoError(t, err)

		share := v1alpha2.AllocatedGpu{UID: gpu, Mode: v1alpha2.ModeShared}
		nodes, err := locator.Nodes(share)
		assert.NoError(t, err)
		assert.Equal(t, map[string]string{function.Nodes[0]: simtest.First, function.Nodes[1]: simtest.First}, nodes)

		_, err = locator.Nodes(v1alpha2.AllocatedGpu{ParentUID: gpu, Mode: v1alpha2.ModeVF, VFIndex: 1})
		gone, _ := errors.AsType[*locate.VFGoneError](err)
		assert.Equal(t, &locate.VFGoneError{GPU: gpu, Index: 1}, gone)

		assert.NoError(t, m.Inject(sim.Fault{Kind: sim.FaultUnbind, Address: simtest.First}))
		_, err = locator.Nodes(share)
		assert.ErrorContains(t, err, "has no render node")
	})
}
