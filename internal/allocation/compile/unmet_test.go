package compile_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/cel"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/compile"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

func (c *cluster) unmet(t *testing.T, spec claimSpec) (why string, fits bool) {
	t.Helper()
	claim, err := compile.Claim("ml", spec, c)
	assert.NoError(t, err)
	var nodes [][]*resourceapi.Device
	for _, slice := range c.Slices()[:min(1, len(c.Slices()))] {
		nodes = append(nodes, nil)
		for i := range slice.Spec.Devices {
			nodes[0] = append(nodes[0], &slice.Spec.Devices[i])
		}
	}
	why = claim.Unmet(func(class *resourceapi.DeviceClass) [][]*resourceapi.Device {
		return compile.Admitted(t.Context(), cel.NewCache(1, cel.Features{EnableConsumableCapacity: true}), class, nodes)
	})
	return why, len(nodes) > 0 && c.Search(t.Context(), t, claim.Spec) != nil
}

func TestUnmetSaysWhatToChange(t *testing.T) {
	igpu := gpus{{Preset: "igpu"}}
	for name, test := range map[string]struct {
		gpus gpus
		spec claimSpec
		want string
	}{
		"a share of an integrated GPU's memory": {igpu, claimSpec{Memory: 1024, Millicores: 100}, "remove spec.memory, or give them a memoryBudgetMiB"},
		"a whole one":                           {igpu, claimSpec{Memory: 1024}, "integrated"},
		"a VF of one":                           {igpu, claimSpec{Type: "any", Memory: 1024}, "integrated"},
		"too much memory":                       {gpus{flex170, igpu[0]}, claimSpec{Memory: 65536}, "the most that a GPU can give is 14248"},
		"too many GPUs":                         {gpus{flex170, flex170}, claimSpec{Count: 3}, "one node has room for is 2"},
		"too many VFs":                          {gpus{flex170}, claimSpec{Type: "vf", Count: 4, Memory: 4096}, "one node has room for is 3"},
		"a VF without SR-IOV":                   {gpus{arcA770}, claimSpec{Type: "vf"}, "no node offers a VF in DeviceClass gpu-vf.intel.com"},
		"a class that admits no GPU here":       {gpus{flex170}, claimSpec{ClassName: "arc"}, "no node offers a whole GPU in DeviceClass arc"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, sriov.Exact, test.gpus...)
			class, err := compile.Class(v1alpha2.GpuClassParametersSpec{DeviceSelector: []v1alpha2.DeviceSelector{{Type: "gpu", Name: "*arc*"}}})
			assert.NoError(t, err)
			c.AddClass("arc", class.Modes.String(), class.Selectors)
			if why, fits := c.unmet(t, test.spec); fits || !strings.Contains(why, test.want) {
				t.Errorf("got %q, and it fits: %t; want %q", why, fits, test.want)
			}
		})
	}
}

func TestNothingIsUnmetBeforeThereAreGPUs(t *testing.T) {
	why, _ := newCluster(t, sriov.Exact).unmet(t, claimSpec{Memory: 65536})
	assert.Equal(t, "", why)
}

func TestWhatTheSchedulerCanAllocateIsNeverUnmet(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	clusters := []*cluster{
		newCluster(t, sriov.Exact, flex170, arcB60), newCluster(t, sriov.Equal, flex170, arcA770),
		newCluster(t, sriov.Exact, sim.GPU{Preset: "flex-170", ExistingVFs: 2}, sim.GPU{Preset: "igpu"}),
	}
	verdicts := map[bool]int{}
	for range 300 {
		spec := claimSpec{
			Count: 1 + random.Uint64N(4), Type: []v1alpha2.GpuType{"gpu", "vf", "any"}[random.IntN(3)], ClassName: []string{"", "sharing", "plain"}[random.IntN(3)],
			Memory: random.Uint64N(2) * random.Uint64N(26000), Millicores: random.Uint64N(2) * random.Uint64N(1001),
		}
		why, fits := clusters[random.IntN(len(clusters))].unmet(t, spec)
		if verdicts[why == ""]++; why != "" && fits {
			t.Errorf("%+v fits, and yet %s", spec, why)
		}
	}
	assert.Equal(t, true, verdicts[true] > 50 && verdicts[false] > 50)
}
