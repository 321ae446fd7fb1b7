package compile_test

import (
	"slices"
	"strings"
	"testing"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/compile"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

func TestManyVFsComeInGroups(t *testing.T) {
	for name, test := range map[string]struct {
		gpus gpus
		spec claimSpec
		want []int
	}{
		"four are left free":               {gpus{flex170}, claimSpec{Count: 4}, nil},
		"five make pairs":                  {gpus{flex170}, claimSpec{Count: 5}, []int{2, 2}},
		"32 make four groups":              {gpus{flex170}, claimSpec{Count: 32}, []int{8, 8, 8, 8}},
		"a group fits the fewest VFs":      {gpus{flex170, arcB60}, claimSpec{Count: 32}, []int{7, 7, 7, 7, 4}},
		"a group fits a GPU's time":        {gpus{flex170}, claimSpec{Count: 9, Millicores: 400}, []int{2, 2, 2, 2}},
		"a group fits a GPU's memory":      {gpus{flex170}, claimSpec{Count: 8, Memory: 8000}, nil},
		"a GPU without VFs does not count": {gpus{flex170, arcA770}, claimSpec{Count: 12}, []int{3, 3, 3, 3}},
	} {
		t.Run(name, func(t *testing.T) {
			test.spec.Type = "vf"
			claim, err := compile.Claim("ml", test.spec, newCluster(t, sriov.Exact, test.gpus...))
			assert.NoError(t, err)
			var got []int
			for _, constraint := range claim.Spec.Devices.Constraints {
				got = append(got, len(constraint.Requests))
			}
			assert.Equal(t, test.want, got)
			assert.Equal(t, test.want != nil, strings.Contains(claim.Summary, "in groups"))
		})
	}
}

func TestAGroupFitsWhatTheSettingsLeaveOfAGPU(t *testing.T) {
	for name, test := range map[string]struct {
		config offer.Config
		spec   claimSpec
		onGPUs int
	}{
		"equal VFs with enough time":    {offer.Config{Sizing: sriov.Equal}, claimSpec{Count: 20, Millicores: 200}, 5},
		"a large default of memory":     {offer.Config{Sizing: sriov.Exact, DefaultVF: sriov.Size{MemoryMiB: 8000}}, claimSpec{Count: 8}, 8},
		"a large default of time":       {offer.Config{Sizing: sriov.Exact, DefaultVF: sriov.Size{Millicores: 400}}, claimSpec{Count: 12, Memory: 512}, 6},
		"a default that a tier ignores": {offer.Config{Sizing: sriov.Exact, DefaultVF: sriov.Size{Millicores: 600}}, claimSpec{Count: 24, Memory: 4096}, 8},
	} {
		t.Run(name, func(t *testing.T) {
			test.spec.Type = "vf"
			c := configuredCluster(t, test.config, slices.Repeat(gpus{flex170}, 8)...)
			claim, err := compile.Claim("ml", test.spec, c)
			assert.NoError(t, err)
			assert.Equal(t, test.onGPUs, len(c.allocate(t, claim.Spec)))
		})
	}
}

// joined is a cluster with further nodes.
type joined struct {
	*cluster
	others []v1alpha2.AllocatableGpu
}

func (c joined) GPUs() []v1alpha2.AllocatableGpu { return append(c.cluster.GPUs(), c.others...) }

func TestOneNodesSettingsDoNotShrinkTheGroupsOfOthers(t *testing.T) {
	c := newCluster(t, sriov.Exact, flex170, flex170, flex170, flex170)
	claim, err := compile.Claim("ml", claimSpec{Type: "vf", Count: 12, Millicores: 300}, joined{c, newCluster(t, sriov.Equal, flex170).GPUs()})
	assert.NoError(t, err)
	assert.Equal(t, 4, len(c.allocate(t, claim.Spec)))
}

func TestANodeWithFewVFsDoesNotMakeOthersNeedMoreGPUs(t *testing.T) {
	c, strict := newCluster(t, sriov.Exact, flex170, flex170), configuredCluster(t, offer.Config{Sizing: sriov.Exact, VFCounts: []int{4}}, flex170)
	claim, err := compile.Claim("ml", claimSpec{Type: "vf", Count: 32}, joined{c, strict.GPUs()})
	assert.NoError(t, err)
	assert.Equal(t, tally{"03 vf 846Mi 62m": 16, "04 vf 846Mi 62m": 16}, c.allocate(t, claim.Spec))
}

func TestTheLargestClaimsKeepToTheAPIsLimits(t *testing.T) {
	// Time tiers triple the subrequests that a constraint names, and pairs make the most groups.
	for groups, spec := range map[int]claimSpec{4: {Memory: 2050}, 16: {Millicores: 500}} {
		spec.Count, spec.Type, spec.ClassName = 32, "any", "sharing"
		claim, err := compile.Claim("ml", spec, newCluster(t, sriov.Exact, sim.GPU{Preset: "max-1550"}))
		assert.NoError(t, err)
		assert.Equal(t, resourceapi.DeviceConstraintsMaxSize, len(claim.Spec.Devices.Constraints))
		// The groups' ties, and the one that keeps shares apart.
		assert.Equal(t, groups+1, len(compile.WithoutShortcuts(claim.Spec.Devices).Constraints))
		for _, constraint := range claim.Spec.Devices.Constraints {
			assert.Equal(t, true, len(constraint.Requests) <= resourceapi.DeviceRequestsMaxSize)
		}
	}
}

func TestEachModelGetsGroupsOfItsOwnSize(t *testing.T) {
	others := newCluster(t, sriov.Exact, everyModel...).GPUs()
	for name, test := range map[string]struct {
		gpus gpus
		want int
	}{
		"small GPUs give a VF each": {slices.Repeat(gpus{flex170}, 8), 8},
		"larger ones give pairs":    {slices.Repeat(gpus{arcB60}, 4), 8},
		"the largest gives all":     {gpus{{Preset: "max-1550"}}, 8},
		"models do not mix":         {gpus{flex170, flex170, arcB60, arcB60, arcB60}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, sriov.Exact, test.gpus...)
			claim, err := compile.Claim("ml", claimSpec{Type: "vf", Count: 8, Memory: 8000}, joined{c, others})
			assert.NoError(t, err)
			_, devices := c.Allocate(t, claim.Spec)
			assert.Equal(t, test.want, len(devices))
			assert.Equal(t, true, strings.Contains(claim.Summary, "of one model"))
		})
	}
}

func TestEveryClaimForEveryModelKeepsToTheAPIsLimits(t *testing.T) {
	c := newCluster(t, sriov.Exact, everyModel...)
	for count := range uint64(resourceapi.AllocationResultsMaxSize) {
		for memory := uint64(0); memory < 1<<16; memory += 500 + memory/4 {
			spec := claimSpec{Type: "any", ClassName: "sharing", Count: count + 1, Memory: memory}
			claim := c.compiled(t, spec).Devices
			ways := sets.New[string]()
			for _, request := range claim.Requests {
				before := ways.Len()
				for _, way := range request.FirstAvailable {
					ways.Insert(request.Name + "/" + way.Name)
				}
				if distinct := ways.Len() - before; distinct != len(request.FirstAvailable) || distinct > resourceapi.FirstAvailableDeviceRequestMaxSize {
					t.Fatalf("%+v has the request %v", spec, request.String())
				}
			}
			if len(claim.Constraints) > resourceapi.DeviceConstraintsMaxSize || slices.ContainsFunc(claim.Constraints, func(tie resourceapi.DeviceConstraint) bool {
				return len(tie.Requests) > resourceapi.DeviceRequestsMaxSize || !ways.HasAll(tie.Requests...)
			}) {
				t.Fatalf("%+v has the constraints %v", spec, claim.Constraints)
			}
		}
	}
}
