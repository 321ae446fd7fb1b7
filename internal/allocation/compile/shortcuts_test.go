package compile_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/compile"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

func (c *cluster) compiled(t *testing.T, spec claimSpec) resourceapi.ResourceClaimSpec {
	t.Helper()
	claim, err := compile.Claim("ml", spec, c)
	assert.NoError(t, err)
	return claim.Spec
}

func withoutShortcuts(spec resourceapi.ResourceClaimSpec) resourceapi.ResourceClaimSpec {
	return resourceapi.ResourceClaimSpec{Devices: compile.WithoutShortcuts(spec.Devices)}
}

// budget ends a search after some steps, at each of which the allocator asks for the context's error.
type budget struct {
	context.Context
	steps int
}

func (b *budget) Err() error {
	if b.steps--; b.steps < 0 {
		return context.Canceled
	}
	return nil
}

func TestAClaimThatJustFailsToFitIsRefusedInFewSteps(t *testing.T) {
	const steps = 5000
	flex := slices.Repeat(gpus{flex170}, 8)
	mixed := slices.Concat(flex[:4], slices.Repeat(gpus{arcB60}, 4))
	for name, test := range map[string]struct {
		gpus gpus
		free int
		spec claimSpec
	}{
		"a VF to a GPU":       {flex, 5, claimSpec{Type: "vf", Count: 6, Millicores: 600}},
		"pairs of VFs":        {flex, 5, claimSpec{Type: "vf", Count: 12, Memory: 6144}},
		"VFs or whole GPUs":   {flex, 3, claimSpec{Type: "any", Count: 4, Millicores: 600}},
		"VFs or shares":       {flex, 3, claimSpec{Type: "any", Count: 4, Millicores: 600, ClassName: "sharing"}},
		"groups or GPUs":      {mixed, 3, claimSpec{Type: "any", Count: 24}},
		"only whole GPUs":     {slices.Repeat(gpus{arcA770}, 8), 8, claimSpec{Type: "any", Count: 32}},
		"the most that exist": {mixed, 7, claimSpec{Type: "any", Count: 32, Millicores: 250}},
	} {
		t.Run(name, func(t *testing.T) {
			config := offer.Config{Sizing: sriov.Exact}
			if test.spec.Type == "vf" {
				// Each further VF offer of a GPU multiplies the search, which no shortcut helps.
				config.VFCounts = []int{16}
			}
			c := configuredCluster(t, config, test.gpus...)
			for range len(test.gpus) - test.free {
				c.Keep(c.Allocate(t, c.compiled(t, claimSpec{})))
			}
			refuseAndCount := func(spec resourceapi.ResourceClaimSpec) int {
				ctx := &budget{t.Context(), steps}
				assert.Equal(t, true, c.Search(ctx, t, spec) == nil)
				return steps - ctx.steps
			}
			claim := c.compiled(t, test.spec)
			if with, without := refuseAndCount(claim), refuseAndCount(withoutShortcuts(claim)); with > steps || 2*without < 3*with {
				t.Errorf("it takes %d steps, and %d without the shortcuts", with, without)
			}
		})
	}
}

func TestALargeClaimIsRefusedInFewStepsWithTheDefaultOffers(t *testing.T) {
	const steps = 4000
	flex, b60 := slices.Repeat(gpus{flex170}, 4), slices.Repeat(gpus{arcB60}, 4)
	others := newCluster(t, sriov.Exact, everyModel...).GPUs()
	for name, test := range map[string]struct {
		gpus gpus
		free int
		spec claimSpec
	}{
		"several numbers of VFs":     {slices.Concat(flex, b60), 5, claimSpec{Type: "vf", Count: 6, Millicores: 600}},
		"VFs or the same GPUs whole": {slices.Concat(flex, b60), 6, claimSpec{Type: "any", Count: 7, Millicores: 600}},
		"VFs or shares of the same":  {slices.Concat(flex, b60), 6, claimSpec{Type: "any", Count: 7, Millicores: 600, ClassName: "sharing"}},
		"models of unequal room":     {slices.Concat(flex, b60), 8, claimSpec{Type: "vf", Count: 17, Memory: 8000}},
		"the cluster's smaller GPUs": {slices.Concat(flex, flex), 7, claimSpec{Type: "vf", Count: 8, Memory: 8000}},
		"groups of whole GPUs":       {slices.Repeat(gpus{arcA770}, 8), 7, claimSpec{Type: "any", Count: 8}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, sriov.Exact, test.gpus...)
			for range len(test.gpus) - test.free {
				c.Keep(c.Allocate(t, c.compiled(t, claimSpec{})))
			}
			claim, err := compile.Claim("ml", test.spec, joined{c, others})
			assert.NoError(t, err)
			ctx := &budget{t.Context(), steps}
			assert.Equal(t, true, c.Search(ctx, t, claim.Spec) == nil)
			if ctx.steps < 0 {
				t.Errorf("it takes more than %d steps", steps)
			}
		})
	}
}

func TestAClassThatChoosesTheNumberOfVFsHasNoSpareOffers(t *testing.T) {
	c := newCluster(t, sriov.Exact, flex170)
	c.AddClass("fifteen", "vf", []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{Expression: `device.attributes["gpu.intel.com"].vfCount == 15`}}})
	assert.Equal(t, tally{"03 vf 902Mi 66m": 8}, c.allocate(t, c.compiled(t, claimSpec{Type: "vf", Count: 8, ClassName: "fifteen"})))
}

func TestAnOfferThatIsAllThatSomeNodeHasIsNotSpare(t *testing.T) {
	c := configuredCluster(t, offer.Config{Sizing: sriov.Exact, VFCounts: []int{15}}, flex170)
	claim, err := compile.Claim("ml", claimSpec{Type: "vf", Count: 8}, joined{c, newCluster(t, sriov.Exact, flex170).GPUs()})
	assert.NoError(t, err)
	assert.Equal(t, tally{"03 vf 902Mi 66m": 8}, c.allocate(t, claim.Spec))
}

// compareOnRandomNodes wants claims to fit with their shortcuts just when they do without, beside two others.
func compareOnRandomNodes(t *testing.T, rounds, size int, models gpus, specs ...claimSpec) {
	t.Helper()
	random, fitting := rand.New(rand.NewPCG(1, 2)), map[bool]int{}
	for range rounds {
		machine := gpus{models[0]}
		for range size - random.IntN(2) - 1 {
			machine = append(machine, models[random.IntN(len(models))])
		}
		random.Shuffle(len(machine), func(i, j int) { machine[i], machine[j] = machine[j], machine[i] })
		c := newCluster(t, sriov.Exact, machine...)
		others := []claimSpec{{}, {Millicores: 100}, {Type: "vf", Memory: 1000}, {Type: "vf", Memory: 1000 + random.Uint64N(12000), Millicores: 100}}
		random.Shuffle(len(others), func(i, j int) { others[i], others[j] = others[j], others[i] })
		for _, other := range others[:2] {
			if claim, devices := c.Allocate(t, c.compiled(t, other)); claim != nil {
				c.Keep(claim, devices)
			}
		}

		spec := specs[random.IntN(len(specs))]
		claim := c.compiled(t, spec)
		want := c.Search(t.Context(), t, withoutShortcuts(claim)) != nil
		if fitting[want]++; want != (c.Search(t.Context(), t, claim) != nil) {
			t.Errorf("%+v beside %+v on %v: it fits without the shortcuts: %v", spec, others[:2], machine, want)
		}
	}
	if min(fitting[true], fitting[false]) < rounds/8 {
		t.Errorf("the cases are one-sided: %v", fitting)
	}
}

func TestShortcutsRefuseNothingThatFits(t *testing.T) {
	all := gpus{flex170, arcB60, arcA770}
	t.Run("free requests", func(t *testing.T) {
		compareOnRandomNodes(t, 60, 4, all,
			claimSpec{Type: "any", Count: 4, Memory: 6500}, claimSpec{Type: "any", Count: 4, Memory: 13000}, claimSpec{Type: "any", Count: 3, Millicores: 600},
			claimSpec{Type: "any", Count: 4, Millicores: 600, ClassName: "sharing"}, claimSpec{Type: "any", Count: 3, Memory: 8000, ClassName: "sharing"})
	})
	t.Run("ordered requests", func(t *testing.T) {
		compareOnRandomNodes(t, 60, 6, gpus{flex170, flex170, arcB60, arcA770},
			claimSpec{Type: "vf", Count: 5, Memory: 8000, Millicores: 100}, claimSpec{Type: "any", Count: 5, Memory: 8000, Millicores: 100},
			claimSpec{Type: "any", Count: 5, Millicores: 600, ClassName: "sharing"})
	})
	t.Run("free groups", func(t *testing.T) {
		compareOnRandomNodes(t, 60, 4, all,
			claimSpec{Type: "any", Count: 5, Memory: 6144}, claimSpec{Type: "any", Count: 7, Memory: 4400, Millicores: 100},
			claimSpec{Type: "any", Count: 6, Millicores: 450, ClassName: "sharing"})
	})
	t.Run("ordered groups", func(t *testing.T) {
		compareOnRandomNodes(t, 20, 6, gpus{flex170, flex170, flex170, arcA770},
			claimSpec{Type: "vf", Count: 9, Memory: 6000, Millicores: 100}, claimSpec{Type: "any", Count: 9, Memory: 6000, Millicores: 100},
			claimSpec{Type: "any", Count: 9, Millicores: 450, ClassName: "sharing"})
	})
}

func TestVFsOnTheFirstGPUsGoWithWholeGPUsAfterThem(t *testing.T) {
	c := newCluster(t, sriov.Exact, slices.Concat(gpus{flex170, flex170}, slices.Repeat(gpus{arcA770}, 5))...)
	_, devices := c.Allocate(t, c.compiled(t, claimSpec{Type: "any", Count: 9, Memory: 6144}))
	modes := map[v1alpha2.Mode]int{}
	for _, device := range devices {
		modes[device.Mode]++
	}
	assert.Equal(t, map[v1alpha2.Mode]int{v1alpha2.ModeVF: 4, v1alpha2.ModeWhole: 5}, modes)
}

func TestLargeClaimsUseWhatIsLeftOfANode(t *testing.T) {
	share, smallVF := claimSpec{Millicores: 600}, claimSpec{Type: "vf", Memory: 1000, Millicores: 10}
	for name, test := range map[string]struct {
		gpus   gpus
		others []claimSpec
		spec   claimSpec
	}{
		"groups that mix a VF with a GPU":   {gpus{arcB60, arcB60, arcA770, arcA770}, nil, claimSpec{Type: "any", Count: 8, Memory: 8000}},
		"GPUs without VFs after those with": {gpus{flex170, flex170, flex170, arcA770, arcA770, arcA770}, nil, claimSpec{Type: "any", Count: 6, Memory: 8000}},
		"GPUs that are shared already": {
			slices.Repeat(gpus{flex170}, 5), []claimSpec{smallVF, share, share, share, share}, claimSpec{Type: "any", Count: 5, Millicores: 400, Memory: 7000, ClassName: "sharing"},
		},
		"a GPU that has few VFs enabled": {
			gpus{arcB60, arcB60}, []claimSpec{{Type: "vf", Memory: 9000, Millicores: 100}}, claimSpec{Type: "vf", Count: 8, Memory: 1024, Millicores: 100},
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, sriov.Exact, test.gpus...)
			for _, other := range test.others {
				c.Keep(c.Allocate(t, c.compiled(t, other)))
			}
			_, devices := c.Allocate(t, c.compiled(t, test.spec))
			assert.Equal(t, int(test.spec.Count), len(devices))
		})
	}
}

func TestAUsersOwnConstraintIsNoShortcut(t *testing.T) {
	claim := resourceapi.DeviceClaim{Constraints: []resourceapi.DeviceConstraint{
		{Requests: []string{"a", "b"}, MatchAttribute: new(resourceapi.FullyQualifiedName("gpu.intel.com/type"))},
	}}
	assert.Equal(t, claim, compile.WithoutShortcuts(claim))
}

func TestAUsersOwnSelectorIsNoShortcut(t *testing.T) {
	const fromFour = `device.driver == "gpu.intel.com" && device.attributes["gpu.intel.com"].index >= 4`
	for name, expression := range map[string]string{"mine": fromFour, "gpu-a": fromFour, "gpu-0": fromFour + " && false"} {
		claim := resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{{Name: name, Exactly: &resourceapi.ExactDeviceRequest{
			Selectors: []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{Expression: expression}}},
		}}}}
		assert.Equal(t, claim, compile.WithoutShortcuts(claim))
	}
}
