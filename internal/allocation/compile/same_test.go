package compile_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/compile"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

type same = compile.Same

// onSocket gives each socket a PCIe root of its own.
func onSocket(socket, bus int, gpu sim.GPU) sim.GPU {
	gpu.NUMANode, gpu.Address = &socket, fmt.Sprintf("%04x:%02x:00.0", socket, bus)
	return gpu
}

// gpusOf returns the GPUs that a claim gets, as domain and bus.
func (c *cluster) gpusOf(t *testing.T, spec claimSpec) string {
	t.Helper()
	var got []string
	_, devices := c.Allocate(t, c.compiled(t, spec))
	for _, device := range devices {
		got = append(got, device.Offer[3:7])
	}
	slices.Sort(got)
	return strings.Join(got, " ")
}

func TestSameKeepsAB60FromAFlexAcrossSockets(t *testing.T) {
	// The two GPUs of socket 1 have different roots.
	otherRoot := onSocket(2, 3, flex170)
	otherRoot.NUMANode = new(1)
	machine := gpus{onSocket(0, 3, arcB60), onSocket(1, 3, flex170), otherRoot}
	for name, spec := range map[string]claimSpec{
		"whole GPUs":    {},
		"shares":        {Millicores: 100},
		"VFs":           {Type: "vf", Millicores: 600},
		"VFs or GPUs":   {Type: "any", Millicores: 600},
		"VFs or shares": {Type: "any", Millicores: 600, ClassName: "sharing"},
	} {
		t.Run(name, func(t *testing.T) {
			spec.Count = 2
			with := func(machine gpus, properties same) string {
				spec.Same = properties
				return newCluster(t, sriov.Exact, machine...).gpusOf(t, spec)
			}
			assert.Equal(t, "0-03 1-03", with(machine[:2], nil))
			for _, property := range compile.Properties() {
				assert.Equal(t, "", with(machine[:2], same{property}))
			}
			assert.Equal(t, "1-03 2-03", with(machine, same{"model"}))
			assert.Equal(t, "1-03 2-03", with(machine, same{"numaNode"}))
			assert.Equal(t, "", with(machine, same{"pcieRoot"}))
			larger := append(slices.Clone(machine), onSocket(0, 4, flex170), onSocket(2, 4, flex170))
			larger[4].NUMANode = new(1)
			assert.Equal(t, "2-03 2-04", with(larger, compile.Properties()))
		})
	}
}

func TestGPUsOfUnknownTopologyAreAlike(t *testing.T) {
	unknown := sim.GPU{Preset: "arc-a770", NUMANode: new(-1)}
	spec := claimSpec{Count: 2, Same: compile.Properties()}
	c := newCluster(t, sriov.Exact, unknown, unknown)
	for uid, gpu := range c.Offers {
		gpu.PCIeRoot = ""
		c.Offers[uid] = gpu
	}
	assert.Equal(t, "0-03 0-04", c.gpusOf(t, spec))
	why, _ := c.unmet(t, spec)
	assert.Equal(t, "", why)
	assert.Equal(t, "", newCluster(t, sriov.Exact, unknown, arcA770).gpusOf(t, spec))
}

func TestSameIsCompiledInOneWay(t *testing.T) {
	c := newCluster(t, sriov.Exact, flex170)
	assert.Equal(t, c.compiled(t, claimSpec{}), c.compiled(t, claimSpec{Same: same{"model"}}))
	assert.Equal(t, c.compiled(t, claimSpec{Count: 2, Same: same{"model", "pcieRoot"}}), c.compiled(t, claimSpec{Count: 2, Same: same{"pcieRoot", "model", "model"}}))
	_, err := compile.Claim("ml", claimSpec{Same: same{"socket"}}, c)
	assert.ErrorContains(t, err, `spec.same has "socket", and takes only model, numaNode and pcieRoot`)
}

func TestUnmetBlamesSameOnlyIfThatIsWhy(t *testing.T) {
	c := newCluster(t, sriov.Exact, onSocket(0, 3, flex170), onSocket(1, 3, flex170), onSocket(1, 4, arcB60))
	for want, spec := range map[string]claimSpec{
		"": {Count: 2, Same: same{"numaNode"}},
		"spec.count is 2, and the most with the same model and numaNode that one node has room for is 1; lower it, or ask for less in spec.same": {Count: 2, Same: same{"numaNode", "model"}},
		"spec.count is 4, and the most that one node has room for is 3; lower it, or use several pods":                                           {Count: 4, Same: same{"model"}},
	} {
		why, fits := c.unmet(t, spec)
		assert.Equal(t, want, why)
		assert.Equal(t, want == "", fits)
	}
}

func TestSameFitsTheAPIAndCanBeCutOff(t *testing.T) {
	c := newCluster(t, sriov.Exact, everyModel...)
	for count := uint64(2); count <= resourceapi.AllocationResultsMaxSize; count++ {
		for _, memory := range []uint64{0, 1000, 2048, 4096, 6000, 8000} {
			spec := claimSpec{Type: "any", ClassName: "sharing", Count: count, Memory: memory}
			none, _ := compile.CutSame(c.compiled(t, spec).Devices)
			spec.Same = compile.Properties()
			claim := c.compiled(t, spec).Devices
			if all, _ := compile.CutSame(claim); len(none) > 0 || !slices.Equal(all, spec.Same) || len(claim.Constraints) > resourceapi.DeviceConstraintsMaxSize {
				t.Errorf("%+v has %d constraints, of which %q are cut off, and %q without same", spec, len(claim.Constraints), all, none)
			}
		}
	}
}

func TestAClaimWithSameFitsJustWhenItFitsOneSocket(t *testing.T) {
	specs := []claimSpec{
		{Count: 3}, {Count: 3, Millicores: 100}, {Type: "vf", Count: 4, Memory: 8000}, {Type: "any", Count: 4, Memory: 13000},
		{Type: "any", Count: 3, Millicores: 600, ClassName: "sharing"}, {Type: "vf", Count: 8, Memory: 4400, Millicores: 100},
		{Type: "any", Count: 7, Memory: 6144}, {Type: "vf", Count: 24, Millicores: 100},
	}
	random, fitting := rand.New(rand.NewPCG(1, 2)), map[bool]int{}
	for range 48 {
		var machine gpus
		var sockets [2]gpus
		for bus := range 5 {
			socket := random.IntN(2)
			gpu := onSocket(socket, 3+bus, gpus{flex170, arcB60, arcA770}[random.IntN(3)])
			machine, sockets[socket] = append(machine, gpu), append(sockets[socket], gpu)
		}
		c, spec := newCluster(t, sriov.Exact, machine...), specs[random.IntN(len(specs))]
		loose := withoutShortcuts(c.compiled(t, spec))
		want := slices.ContainsFunc(sockets[:], func(socket gpus) bool {
			return len(socket) > 0 && newCluster(t, sriov.Exact, socket...).Search(t.Context(), t, loose) != nil
		})
		spec.Same = same{"numaNode"}
		got := c.gpusOf(t, spec)
		if fitting[want]++; want != (got != "") || strings.Contains(got, "0-") && strings.Contains(got, "1-") {
			t.Errorf("%+v on %v gets %q; it fits one socket: %t", spec, machine, got, want)
		}
	}
	assert.Equal(t, true, min(fitting[true], fitting[false]) > 8)
}

func TestAClaimThatOnlySameKeepsFromFittingIsRefusedInFewSteps(t *testing.T) {
	const steps = 4000
	var machine gpus
	for i := range 8 {
		machine = append(machine, onSocket(i/4, 3+i, gpus{flex170, arcB60}[i%2]))
	}
	c := newCluster(t, sriov.Exact, machine...)
	for _, spec := range []claimSpec{
		{Count: 5}, {Count: 5, Millicores: 100}, {Type: "vf", Count: 5, Millicores: 600}, {Type: "any", Count: 5, Millicores: 600},
		{Type: "any", Count: 5, Millicores: 600, ClassName: "sharing"}, {Type: "vf", Count: 9, Millicores: 450}, {Type: "any", Count: 20, Millicores: 250},
	} {
		assert.Equal(t, true, c.Search(t.Context(), t, c.compiled(t, spec)) != nil)
		for _, property := range compile.Properties() {
			spec.Same = same{property}
			ctx := &budget{t.Context(), steps}
			if fits := c.Search(ctx, t, c.compiled(t, spec)) != nil; fits || ctx.steps < 0 {
				t.Errorf("%+v takes %d steps, and fits: %t", spec, steps-ctx.steps, fits)
			}
		}
	}
}
