package compile_test

import (
	"fmt"
	"strings"
	"testing"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/compile"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer/offertest"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

// cluster is one node's real offers, and some classes.
type cluster struct{ *offertest.Node }

func newCluster(t *testing.T, sizing sriov.Sizing, gpus ...sim.GPU) *cluster {
	t.Helper()
	return configuredCluster(t, offer.Config{Sizing: sizing}, gpus...)
}

func configuredCluster(t *testing.T, config offer.Config, gpus ...sim.GPU) *cluster {
	t.Helper()
	c := &cluster{offertest.WithConfig(t, config, gpus...)}
	c.AddClass("plain", "", nil)
	c.AddShippedClasses()
	for name, shared := range map[string]bool{"exclusive": false, "sharing": true} {
		class, err := compile.Class(v1alpha2.GpuClassParametersSpec{Shared: shared})
		assert.NoError(t, err)
		c.AddClass(name, class.Modes.String(), class.Selectors)
	}
	return c
}

// allocate runs the scheduler's allocator, and counts the results by bus, mode and size.
func (c *cluster) allocate(t *testing.T, spec resourceapi.ResourceClaimSpec) map[string]int {
	t.Helper()
	got := map[string]int{}
	_, devices := c.Allocate(t, spec)
	for _, device := range devices {
		got[fmt.Sprintf("%s %s %dMi %dm", strings.Split(device.Offer, "-")[1], device.Mode, device.Memory, device.Millicores)]++
	}
	return got
}
