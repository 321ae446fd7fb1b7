package property

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer/offertest"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
)

const (
	defaultSeeds = 16
	steps        = 150
)

var (
	seeds     = flag.Uint64("seeds", defaultSeeds, "how many random machines to try")
	firstSeed = flag.Uint64("first-seed", 1, "the seed of the first")
)

func TestRandomClaims(t *testing.T) {
	scheduler, seen := offertest.NewScheduler(1000), map[string]int{}
	scheduler.AddShippedClasses()
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		simtest.Run(t, fmt.Sprintf("seed %d", seed), func(t *testing.T) {
			seen["machines"]++
			w := newWorld(t, seed, scheduler, seen)
			for range steps {
				w.step()
				w.checkInvariants()
			}
			for _, p := range slices.Backward(w.pods) {
				w.stop(p)
				w.deallocate(p)
			}
			w.WantNothingLeft()
		})
	}
	t.Logf("exercised: %v", seen)
	// One seed, run again to study its failure, need not meet every case.
	if seen["machines"] < defaultSeeds || t.Failed() {
		return
	}
	for _, event := range []string{
		"whole", "shared", "foreign VF", "monitor", "several devices", "restart",
		"VF on i915-backport", "VF on i915-dkms", "VF on xe-7.1", "VF on xe-6.19", "VF on xe-6.18",
		"refused for lack of room", "waited for its reservation", "waited for a force-deleted pod", "held back by the node alone",
	} {
		if seen[event] == 0 {
			t.Errorf("the run never exercised: %s", event)
		}
	}
}
