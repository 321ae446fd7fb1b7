package plan_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/plan/plantest"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
)

func TestAMovedPodKeepsItsQuota(t *testing.T) {
	for name, tc := range map[string]struct {
		hard    int64
		waiting parameters
	}{"a share waits": {200, share(100)}, "a whole GPU waits": {1100, whole(1)}} {
		t.Run(name, func(t *testing.T) {
			w := newWorkloads(t, "flex-170", "flex-170")
			w.scatter(2)
			w.limit(millicores(tc.hard))
			w.run("queued", tc.waiting)
			steps := w.steps(t)
			for _, step := range steps {
				w.UpdateNode(step.Node, func(n *plantest.Node) { n.State.Spec.Holds[string(step.Key)] = step.Hold })
				// As a StatefulSet does, once the pod has gone.
				w.Settle()
				w.EndVictims()
				w.Settle()
				w.Now = w.Now.Add(time.Second)
				w.rest(5)
			}
			w.Now = w.Now.Add(time.Minute)
			w.rest(5)
			w.expect(t, w.nodeOf("s0") != "" && w.nodeOf("s1") != "", "a replacement is stranded")
			w.expect(t, len(steps) == len(w.Evicted), fmt.Sprint("the dry run said ", describe(steps)))
		})
	}
}

func TestAMoveForAnotherNamespaceStrandsNoReplacement(t *testing.T) {
	w := newWorkloads(t, "flex-170", "flex-170")
	w.scatter(2)
	w.limit(millicores(200))
	w.Compacts = true
	w.run("large", whole(1), in("other"), func(pod *corev1.Pod) {
		pod.Spec.SchedulingGates = append(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: "later"})
	})
	w.run("queued", share(100))
	w.Update("large", ungated)
	w.rest(5)
	w.expect(t, w.nodeOf("s0") != "" && w.nodeOf("s1") != "", "a replacement is stranded")
}

func TestAStepIsCheckedAgainAfterOneOfItsPodsHasGone(t *testing.T) {
	w := newWorkloads(t, "flex-170", "flex-170")
	w.run("fixed", share(500), on("b"))
	for _, name := range []string{"x", "y"} {
		w.deploy(name, share(200), on("a"))
		w.Settle()
		w.Update(name+".1", func(pod *corev1.Pod) { pod.Spec.NodeSelector = nil })
	}
	steps := w.steps(t)
	assert.Equal(t, 2, len(steps[0].Moves))
	// While earlier steps run.
	w.End("x.1")
	delete(w.current, "x")
	w.run("newcomer", share(500), on("b"))
	w.UpdateNode("a", func(n *plantest.Node) { n.State.Spec.Holds[string(steps[0].Key)] = steps[0].Hold })
	w.Settle()
	w.expect(t, len(w.Evicted) == 0, "it is moved with no other place")
}

func TestAMoveWithinANodeOpensNoIdleNode(t *testing.T) {
	w := newWorkloads(t, "flex-170:2", "flex-170:2")
	w.UpdateNode("b", func(n *plantest.Node) { n.Spec.Unschedulable = true })
	w.scatter(2, cpus("12"))
	w.UpdateNode("b", func(n *plantest.Node) { n.Spec.Unschedulable = false })
	steps := w.steps(t)
	for _, step := range steps {
		w.UpdateNode(step.Node, func(n *plantest.Node) { n.State.Spec.Holds[string(step.Key)] = step.Hold })
		w.Settle()
		// A ReplicaSet does not wait for the old pod to end.
		w.makers[w.Evicted[0][:2]]()
		w.Settle()
		w.rest(5)
	}
	w.expect(t, len(steps) == 0 || w.busyGPUs() == 1, fmt.Sprint("the dry run said ", describe(steps)))
}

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

func TestCompactionAgainstEveryPairOfGPUs(t *testing.T) {
	possible := 0
	for seed := range uint64(60) {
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
				t.Errorf("%v: %v, and then %d of %d pods run", loads, describe(steps[:1]), len(w.Placement()), len(w.Pods))
			}
		}
		if got != want {
			t.Errorf("%v: %d moves, and %d would do", loads, got, want)
		}
	}
	if possible < 20 {
		t.Errorf("only %d layouts can be compacted, which tests little", possible)
	}
}
