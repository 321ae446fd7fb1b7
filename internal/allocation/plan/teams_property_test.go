package plan_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

var teamSeeds = flag.Uint64("team-seeds", 32, "how many seeds the property tests of teams try")

// Three teams' workloads come and go. Each victim is made again, and a leader may change at any point of rest.
func TestEvictionsStopOnceDemandStopsChanging(t *testing.T) {
	reasons := map[v1alpha2.VictimReason]int{}
	for seed := range *teamSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 14))
			w := newWorkloads(t, "flex-170:2", "flex-170,arc-pro-b60", "arc-pro-b60")
			w.Compacts = seed%3 == 0
			teams := []string{"red", "green", "blue", "guest"}
			for _, team := range teams[:3] {
				amounts := []v1alpha2.GpuAmounts{millicores(500 * random.Int64N(6)), gpus(random.Int64N(3)), memory(fmt.Sprint(8*random.IntN(5), "Gi"))}
				w.allowIdling(team).Spec.Guaranteed = amounts[random.IntN(len(amounts))]
			}
			claims := []parameters{whole(1), whole(2), share(1), share(250), share(600), vf(2048), vf(6000), {Count: 2, Millicores: 300}}
			lazy := map[string]bool{}
			for step := range 24 {
				if all := slices.Sorted(maps.Keys(w.current)); len(all) > 6 && random.IntN(3) == 0 {
					name := all[random.IntN(len(all))]
					w.End(w.current[name])
					delete(w.current, name)
				} else {
					name := fmt.Sprint("w", step)
					lazy[name] = random.IntN(8) == 0
					w.deploy(name, claims[random.IntN(len(claims))], priority(random.Int32N(3)*int32(seed%2)), in(teams[random.IntN(len(teams))]))
				}
				// Pauses and holds lapse, and lazy pods become idle, until that too changes nothing.
				for evicted, hours := -1, 0; evicted < len(w.Evicted); hours++ {
					evicted = len(w.Evicted)
					for _, name := range slices.Sorted(maps.Keys(w.current)) {
						if lazy[name] && w.nodeOf(name) != "" {
							w.idle(w.current[name], time.Hour)
						}
					}
					if !w.rest(12) || hours > 8 {
						t.Fatalf("step %d: evictions do not stop: %v", step, w.Evicted[max(0, len(w.Evicted)-16):])
					}
					if w.Now = w.Now.Add(time.Hour); random.IntN(4) == 0 {
						w.Restart()
					}
				}
				assert.Equal(t, 0, w.holds())
			}
			for _, reason := range w.Reasons {
				reasons[reason]++
			}
		})
	}
	for _, reason := range []v1alpha2.VictimReason{v1alpha2.VictimPreempted, v1alpha2.VictimReclaimed, v1alpha2.VictimIdle, v1alpha2.VictimMoved} {
		if reasons[reason] < 5 {
			t.Errorf("the victims were %v, which tests little of %s", reasons, reason)
		}
	}
}
