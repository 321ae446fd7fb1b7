package plan_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// These teams have hard limits, ask for CPU and come in bursts, and replacements are planned while their victims still end.
func TestTeamsWithLimitsComeToRest(t *testing.T) {
	for seed := range *teamSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 15))
			w := newWorkloads(t, "flex-170:2", "flex-170,arc-pro-b60", "arc-pro-b60")
			w.Compacts = seed%2 == 0
			var story []string
			say := func(format string, args ...any) { story = append(story, fmt.Sprintf(format, args...)) }
			defer func() {
				if t.Failed() && testing.Verbose() {
					t.Log(strings.Join(story, "\n"))
				}
			}()
			teams := []string{"red", "green", "blue", "guest"}
			for _, team := range teams[:3] {
				q, least, more := w.allowIdling(team), random.Int64N(3), random.Int64N(4)
				byGPUs := random.IntN(2) == 0
				if q.Spec.Guaranteed, q.Spec.Hard = millicores(750*least), millicores(750*(least+more)); byGPUs {
					q.Spec.Guaranteed, q.Spec.Hard = gpus(least), gpus(least+more)
				}
				say("%s: gpus %v, %d to %d", team, byGPUs, least, least+more)
			}
			claims := []parameters{whole(1), whole(2), share(1), share(250), share(250), share(600), vf(2048), {Count: 2, Millicores: 300}}
			settle := func() {
				made := map[string]int{}
				for quiet, rounds := 0, 0; quiet < 2; rounds++ {
					result := w.Plan()
					for _, h := range result.Holds {
						if h.Hold == nil {
							say("  release %s", h.Pod)
							continue
						}
						say("  hold %s on %s %v %v", h.Pod, h.Node, h.Hold.GPUs, h.Hold.Victims)
						if made[string(h.Pod)]++; made[string(h.Pod)] > 4 {
							t.Fatalf("holds without end for %s: %v", h.Pod, h.Hold.Victims)
						}
					}
					for _, e := range result.Evictions {
						say("  evict for %s", e.For.Name)
					}
					acted := w.HasChanged()
					w.Schedule()
					if quiet++; acted || w.HasChanged() {
						quiet = 0
					}
					if rounds > 100 {
						t.Fatal("the cluster does not come to rest")
					}
				}
			}
			for step := range 14 {
				for i := range 1 + random.IntN(3) {
					if all := slices.Sorted(maps.Keys(w.current)); len(all) > 8 && random.IntN(2) == 0 {
						name := all[random.IntN(len(all))]
						say("end %s", w.current[name])
						w.End(w.current[name])
						delete(w.current, name)
					} else {
						name, claim, p, team, cpu := fmt.Sprint("w", step, "-", i), random.IntN(len(claims)), random.Int32N(3)*int32(seed/2%2), teams[random.IntN(4)], 1+random.IntN(3)*6
						say("add %s claim %d priority %d in %s cpu %d", name, claim, p, team, cpu)
						w.deploy(name, claims[claim], priority(p), in(team), cpus(fmt.Sprint(cpu)))
					}
				}
				start := len(w.Evicted)
				for round, seen := 0, start; ; round++ {
					settle()
					for _, name := range slices.Sorted(maps.Keys(w.current)) {
						if pod := w.Pods[w.current[name]]; pod == nil || pod.DeletionTimestamp != nil {
							w.makers[name]()
						}
					}
					settle()
					w.EndVictims()
					settle()
					say(" placement %v", w.Placement())
					if seen == len(w.Evicted) {
						break
					} else if seen = len(w.Evicted); round > 14 {
						t.Fatalf("evictions do not stop: %v", w.Evicted[len(w.Evicted)-8:])
					}
				}
				if victims := w.Evicted[start:]; !slices.ContainsFunc(victims, func(v string) bool { return w.Reasons[v] != v1alpha2.VictimMoved }) {
					for _, v := range victims {
						if name, _, _ := strings.Cut(v, "."); w.nodeOf(name) == "" {
							t.Fatalf("the replacement of %s has no place", v)
						}
					}
				}
				w.Now = w.Now.Add(time.Hour)
			}
		})
	}
}
