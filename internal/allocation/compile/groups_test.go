package compile_test

import (
	"math/rand/v2"
	"testing"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/compile"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

func TestManyGroupsComeInOrder(t *testing.T) {
	for name, test := range map[string]struct {
		gpus gpus
		spec claimSpec
		// want is the least index of each request.
		want string
	}{
		"four groups are left free":        {gpus{flex170}, claimSpec{Count: 8, Memory: 6000}, "00000000"},
		"one VF to a GPU":                  {gpus{flex170}, claimSpec{Count: 6, Memory: 8000}, "543210"},
		"pairs, and one left over":         {gpus{flex170}, claimSpec{Count: 9, Memory: 6000}, "332211000"},
		"a larger GPU may hold three":      {gpus{flex170, arcB60}, claimSpec{Count: 7, Memory: 8000}, "2111000"},
		"an unknown GPU may hold them all": {gpus{arcA770}, claimSpec{Count: 6, Memory: 8000}, "000000"},
	} {
		t.Run(name, func(t *testing.T) {
			test.spec.Type, test.spec.Millicores = "vf", 10
			claim, err := compile.Claim("ml", test.spec, newCluster(t, sriov.Exact, test.gpus...))
			must(t, err)
			got := ""
			for _, request := range claim.Spec.Devices.Requests {
				if got += "0"; request.Exactly.Selectors != nil {
					expression := request.Exactly.Selectors[0].CEL.Expression
					got = got[:len(got)-1] + expression[len(expression)-1:]
				}
			}
			check(t, test.want, got)
		})
	}
}

func TestTheOrderRefusesNothingThatFits(t *testing.T) {
	random, fitting := rand.New(rand.NewPCG(1, 2)), map[bool]int{}
	for range 60 {
		machine := gpus{flex170}
		for range 4 + random.IntN(2) {
			machine = append(machine, []sim.GPU{flex170, flex170, arcB60, arcA770}[random.IntN(4)])
		}
		random.Shuffle(len(machine), func(i, j int) { machine[i], machine[j] = machine[j], machine[i] })
		c := newCluster(t, sriov.Exact, machine...)
		taken, err := compile.Claim("ml", claimSpec{Type: "vf", Memory: uint64(1000 + random.IntN(12000))}, c)
		must(t, err)
		c.Keep(c.Allocate(t, taken.Spec))

		spec := []claimSpec{{Count: 5, Type: "vf", Memory: 8000}, {Count: 5, Type: "vf", Memory: 13000}, {Count: 5, Type: "any", Memory: 13000}, {Count: 9, Type: "vf", Memory: 6500}}[random.IntN(4)]
		spec.Millicores = 100
		claim, err := compile.Claim("ml", spec, c)
		must(t, err)
		free := *claim.Spec.DeepCopy()
		for i, request := range free.Devices.Requests {
			if ways := compile.WithoutOrder(ledger.WaysOf(request)); request.Exactly != nil {
				request.Exactly.Selectors = ways[0].Selectors
			} else {
				free.Devices.Requests[i].FirstAvailable = ways
			}
		}
		fits := func(spec resourceapi.ResourceClaimSpec) bool { return c.Search(t.Context(), t, spec) != nil }
		want := fits(free)
		if fitting[want]++; fits(claim.Spec) != want {
			t.Errorf("%+v on %v: it fits without the order: %v", spec, machine, want)
		}
	}
	if fitting[true] < 10 || fitting[false] < 10 {
		t.Errorf("the cases are one-sided: %v", fitting)
	}
}
