package plan_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// layOut leaves some shares on each GPU of the fleet, in order.
func (w workloads) layOut(loads [][]uint64) {
	for gpu, shares := range loads {
		left := uint64(1000)
		for i, size := range shares {
			w.deploy(fmt.Sprint("g", gpu, "-", i), share(size))
			w.Settle()
			left -= size
		}
		w.run(fmt.Sprint("filler", gpu), share(left))
	}
	for gpu := range loads {
		w.End(fmt.Sprint("filler", gpu))
	}
	w.Settle()
}

func packs(shares, free []uint64) bool {
	if len(shares) == 0 {
		return true
	}
	for i := range free {
		if rest := slices.Clone(free); rest[i] >= shares[0] {
			if rest[i] -= shares[0]; packs(shares[1:], rest) {
				return true
			}
		}
	}
	return false
}

// fewestToFreeTwo tries every pair of GPUs. It returns 0 if none can be freed.
func fewestToFreeTwo(loads [][]uint64) (fewest int) {
	for a := range loads {
		for b := range a {
			var free []uint64
			for gpu, shares := range loads {
				left := uint64(1000)
				for _, size := range shares {
					left -= size
				}
				if gpu != a && gpu != b {
					free = append(free, left)
				}
			}
			if moved := slices.Concat(loads[a], loads[b]); packs(moved, free) && (fewest == 0 || len(moved) < fewest) {
				fewest = len(moved)
			}
		}
	}
	return fewest
}

func TestReviewCompactionAgainstEveryPairOfGPUs(t *testing.T) {
	possible := 0
	for seed := range uint64(200) {
		random, loads := rand.New(rand.NewPCG(seed, 16)), make([][]uint64, 4)
		for gpu := range loads {
			count := 1 + random.IntN(2)
			for range count {
				loads[gpu] = append(loads[gpu], 100*(1+random.Uint64N(uint64(8/count))))
			}
		}
		w := newWorkloads(t, "flex-170:4")
		w.layOut(loads)
		w.run("large", whole(2))
		got, want := 0, fewestToFreeTwo(loads)
		possible += min(1, want)
		if steps := w.steps(t); len(steps) > 0 && steps[0].For != nil {
			got = len(steps[0].Moves)
			w.carryOut(t, steps[0])
			if len(w.Placement()) < len(w.Pods) {
				t.Errorf("STRANDED %v: %v, and then %d of %d pods run", loads, describe(steps[:1]), len(w.Placement()), len(w.Pods))
			}
		}
		if got != want {
			t.Errorf("NOT FEWEST %v: %d moves, and %d would do", loads, got, want)
		}
	}
	t.Log(possible, " layouts can be compacted")
}
