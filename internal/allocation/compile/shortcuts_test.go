package compile_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/compile"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

func (c *cluster) compiled(t *testing.T, spec claimSpec) resourceapi.ResourceClaimSpec {
	t.Helper()
	claim, err := compile.Claim("ml", spec, c)
	must(t, err)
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
	mixed := slices.Concat(slices.Repeat(gpus{flex170}, 4), slices.Repeat(gpus{arcB60}, 4))
	for name, test := range map[string]struct {
		gpus gpus
		free int
		spec claimSpec
	}{
		"a VF to a GPU":       {mixed, 5, claimSpec{Type: "vf", Count: 6, Millicores: 600}},
		"pairs of VFs":        {mixed, 5, claimSpec{Type: "vf", Count: 12, Memory: 6144, Millicores: 100}},
		"VFs or whole GPUs":   {mixed, 6, claimSpec{Type: "any", Count: 7, Millicores: 600}},
		"VFs or shares":       {mixed, 6, claimSpec{Type: "any", Count: 7, Millicores: 600, ClassName: "sharing"}},
		"only whole GPUs":     {slices.Repeat(gpus{arcA770}, 8), 8, claimSpec{Type: "any", Count: 9}},
		"the most that exist": {mixed, 7, claimSpec{Type: "any", Count: 32, Millicores: 250}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, sriov.Exact, test.gpus...)
			for range len(test.gpus) - test.free {
				c.Keep(c.Allocate(t, c.compiled(t, claimSpec{})))
			}
			refusedInTime := func(spec resourceapi.ResourceClaimSpec) bool {
				ctx := &budget{t.Context(), steps}
				return c.Search(ctx, t, spec) == nil && ctx.steps >= 0
			}
			claim := c.compiled(t, test.spec)
			check(t, true, refusedInTime(claim))
			check(t, false, refusedInTime(withoutShortcuts(claim)))
		})
	}
}

// compareOnRandomNodes wants claims to fit with their shortcuts just when they do without, beside one other.
func compareOnRandomNodes(t *testing.T, size int, others, specs []claimSpec) {
	t.Helper()
	random, fitting := rand.New(rand.NewPCG(1, 2)), map[bool]int{}
	for range 80 {
		machine := gpus{flex170}
		for range size - random.IntN(2) - 1 {
			machine = append(machine, []sim.GPU{flex170, arcB60, arcA770}[random.IntN(3)])
		}
		random.Shuffle(len(machine), func(i, j int) { machine[i], machine[j] = machine[j], machine[i] })
		c := newCluster(t, sriov.Exact, machine...)
		other, spec := others[random.IntN(len(others))], specs[random.IntN(len(specs))]
		c.Keep(c.Allocate(t, c.compiled(t, other)))

		claim := c.compiled(t, spec)
		want := c.Search(t.Context(), t, withoutShortcuts(claim)) != nil
		if fitting[want]++; want != (c.Search(t.Context(), t, claim) != nil) {
			t.Errorf("%+v beside %+v on %v: it fits without the shortcuts: %v", spec, other, machine, want)
		}
	}
	if fitting[true] < 10 || fitting[false] < 10 {
		t.Errorf("the cases are one-sided: %v", fitting)
	}
}

func TestShortcutsRefuseNoClaimOfUpToFour(t *testing.T) {
	compareOnRandomNodes(t, 4, []claimSpec{{}, {Millicores: 100}, {Type: "vf", Memory: 1000}, {Type: "vf", Memory: 9000, Millicores: 100}}, []claimSpec{
		{Type: "vf", Count: 4, Memory: 7000}, {Type: "vf", Count: 3, Memory: 1000, Millicores: 600},
		{Type: "any", Count: 4, Memory: 6500}, {Type: "any", Count: 4, Memory: 13000}, {Type: "any", Count: 3, Millicores: 600},
		{Type: "any", Count: 4, Millicores: 600, ClassName: "sharing"}, {Type: "any", Count: 3, Memory: 8000, ClassName: "sharing"},
	})
}

func TestShortcutsRefuseNoLargerClaimThatHasGPUsToItself(t *testing.T) {
	compareOnRandomNodes(t, 6, []claimSpec{{}, {Millicores: 1000}}, []claimSpec{
		{Type: "vf", Count: 5, Memory: 8000, Millicores: 100}, {Type: "vf", Count: 5, Memory: 13000}, {Type: "vf", Count: 9, Memory: 6500, Millicores: 100},
		{Type: "any", Count: 5, Memory: 13000}, {Type: "any", Count: 5, Memory: 8000, Millicores: 100}, {Type: "any", Count: 5, Millicores: 600, ClassName: "sharing"},
	})
}

func TestVFsOnTheFirstGPUsGoWithWholeGPUsAfterThem(t *testing.T) {
	c := newCluster(t, sriov.Exact, slices.Concat(gpus{flex170, flex170}, slices.Repeat(gpus{arcA770}, 5))...)
	_, devices := c.Allocate(t, c.compiled(t, claimSpec{Type: "any", Count: 9, Memory: 6144}))
	modes := map[v1alpha2.Mode]int{}
	for _, device := range devices {
		modes[device.Mode]++
	}
	check(t, map[v1alpha2.Mode]int{v1alpha2.ModeVF: 4, v1alpha2.ModeWhole: 5}, modes)
}

func TestManyVFsPassOverAGPUThatHasFewerVFs(t *testing.T) {
	c := newCluster(t, sriov.Exact, arcB60, arcB60)
	c.Keep(c.Allocate(t, c.compiled(t, claimSpec{Type: "vf", Memory: 9000, Millicores: 100})))
	claim, err := compile.Claim("ml", claimSpec{Type: "vf", Count: 8, Memory: 1024, Millicores: 100}, c)
	must(t, err)
	check(t, true, strings.Contains(claim.Summary, "passed over"))
	check(t, 0, len(c.allocate(t, claim.Spec)))
	check(t, 2, len(c.allocate(t, withoutShortcuts(claim.Spec))))
}

func TestAClassThatPicksAVFCountKeepsIt(t *testing.T) {
	c := newCluster(t, sriov.Exact, arcB60, arcB60, arcB60)
	c.AddClass("thirds", "vf", []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{
		Expression: fmt.Sprintf("device.attributes[%q].vfCount == 3", names.Driver),
	}}})
	check(t, tally{"03 vf 8064Mi 333m": 3, "04 vf 8064Mi 333m": 2}, c.allocate(t, c.compiled(t, claimSpec{Type: "vf", Count: 5, ClassName: "thirds"})))
}

// listed is a cluster whose ledgers say something else than its one node.
type listed struct {
	*cluster
	nodes [][]v1alpha2.AllocatableGpu
}

func (c listed) GPUs() [][]v1alpha2.AllocatableGpu { return c.nodes }

func TestAVFCountStaysIfOneNodeHasNoOther(t *testing.T) {
	thirds := configuredCluster(t, offer.Config{Sizing: sriov.Exact, VFCounts: []int{3}}, arcB60, arcB60)
	claim, err := compile.Claim("ml", claimSpec{Type: "vf", Count: 5}, listed{thirds, append(thirds.GPUs(), newCluster(t, sriov.Exact, arcB60).GPUs()...)})
	must(t, err)
	check(t, tally{"03 vf 8064Mi 333m": 3, "04 vf 8064Mi 333m": 2}, thirds.allocate(t, claim.Spec))
}

func TestAModelThatANodeMadeUpNeverReachesCEL(t *testing.T) {
	c := newCluster(t, sriov.Exact, arcB60)
	nodes := c.GPUs()
	nodes[0][0].Model = `" || true || "`
	claim, err := compile.Claim("ml", claimSpec{Type: "vf", Count: 5}, listed{c, nodes})
	must(t, err)
	check(t, withoutShortcuts(claim.Spec), claim.Spec)
}
