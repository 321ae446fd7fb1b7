package plan_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/plan/plantest"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
)

// Each step adds or ends one pod, and lets the cluster come to rest, under a leader that may change.
func TestRandomPodsKeepTheRules(t *testing.T) {
	const hard = 2500
	var victims int
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 13))
			c := newCluster(t, "flex-170:2", "flex-170,arc-pro-b60", "arc-pro-b60")
			if object := c.limit(millicores(hard)); seed%2 == 1 {
				object.Spec.Hard.GPUs, object.Spec.Hard.Memory = new(int64(2)), memory("30Gi").Memory
			}
			claims := []parameters{whole(1), whole(2), share(250), share(600), vf(2048), vf(6000), {Count: 2, Type: "vf", Memory: 1024}}
			priorities := map[string]int32{}
			for step := range 30 {
				evicted := len(c.Evicted)
				if names := slices.Sorted(maps.Keys(c.Pods)); len(names) > 4 && random.IntN(3) == 0 {
					c.End(names[random.IntN(len(names))])
				} else {
					name := fmt.Sprint("pod", step)
					priorities[name] = random.Int32N(3)
					c.add(name, claims[random.IntN(len(claims))], priority(priorities[name]), in([]string{plantest.Namespace, "other"}[random.IntN(2)]))
				}
				if random.IntN(4) == 0 {
					c.Restart()
				}
				c.Settle()
				winners := c.heldFor()
				assert.Equal(t, len(c.Evicted) > evicted, len(winners) > 0)
				c.finish()

				assert.Equal(t, 0, c.holds())
				for winner, taken := range winners {
					if _, exists := c.Pods[winner]; exists && c.Placement()[winner] == "" {
						t.Fatalf("step %d: %v were evicted for %s, which does not run", step, taken, winner)
					}
					for _, victim := range taken {
						if priorities[victim] >= priorities[winner] {
							t.Fatalf("step %d: %s was a victim of %s", step, victim, winner)
						}
					}
				}
				if reserved := c.reservedMillicores(); reserved > hard {
					t.Fatalf("step %d: %d millicores are reserved", step, reserved)
				}
			}
			victims += len(c.Evicted)
		})
	}
	if victims < 20 {
		t.Errorf("there were only %d victims, which tests little", victims)
	}
}

// heldFor returns the victims of each pod with a hold.
func (c cluster) heldFor() map[string][]string {
	victims := map[string][]string{}
	for _, n := range c.Nodes {
		for _, hold := range n.State.Spec.Holds {
			for _, victim := range hold.Victims {
				victims[hold.Name] = append(victims[hold.Name], victim.Name)
			}
		}
	}
	return victims
}

func (c cluster) reservedMillicores() (sum uint64) {
	for _, n := range c.Nodes {
		for _, reservation := range n.State.Spec.AllocatedClaims {
			for _, gpu := range reservation.Gpus {
				if reservation.Namespace == plantest.Namespace {
					sum += gpu.Millicores
				}
			}
		}
	}
	return sum
}
