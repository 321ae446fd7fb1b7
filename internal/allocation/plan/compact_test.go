package plan_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/plan"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/plan/plantest"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// scatter leaves one small share on each GPU: s0, s1 and so on.
func (w workloads) scatter(count int, options ...option) {
	for i := range count {
		w.deploy(fmt.Sprint("s", i), share(100), options...)
		w.Settle()
		w.run(fmt.Sprint("filler", i), share(900))
	}
	for i := range count {
		w.End(fmt.Sprint("filler", i))
	}
	w.Settle()
}

func (c cluster) busyGPUs() int {
	busy := sets.New[string]()
	for _, claim := range c.Claims {
		for _, result := range ledger.Results(claim) {
			busy.Insert(result.Pool + result.Device)
		}
	}
	return len(busy)
}

// steps uses a planner of its own, as kubectl gpu does.
func (w workloads) steps(t *testing.T) []plan.Step {
	w.Restart()
	defer w.Restart()
	return w.Planner.Compact(t.Context(), w.Observe())
}

func (w workloads) carryOut(t *testing.T, steps ...plan.Step) {
	for _, step := range steps {
		step.Hold.Until.Time = w.Now.Add(step.Lasts)
		w.UpdateNode(step.Node, func(n *plantest.Node) { n.State.Spec.Holds[string(step.Key)] = step.Hold })
		assert.Equal(t, true, w.rest(5))
		assert.Equal(t, 0, w.holds())
	}
}

func describe(steps []plan.Step) (lines []string) {
	for _, step := range steps {
		line := fmt.Sprint("free ", len(step.Hold.GPUs), " of ", step.Node, ":")
		if step.For != nil {
			line = "start " + step.For.Name + " on " + step.Node + ":"
		}
		for _, move := range step.Moves {
			line += " " + move.Pod.Name + ">" + move.To
		}
		lines = append(lines, line)
	}
	return lines
}

func TestCompactionStartsAWaitingPodWithTheFewestMoves(t *testing.T) {
	for _, nodes := range [][]string{{"flex-170:4"}, {"flex-170:2", "flex-170:2"}} {
		w := newWorkloads(t, nodes...)
		w.scatter(4, priority(urgent))
		w.run("large", whole(2))
		assert.Equal(t, 4, w.busyGPUs())
		assert.Equal(t, 0, len(w.Evicted))

		steps := w.steps(t)
		assert.Equal(t, "large", steps[0].For.Name)
		assert.Equal(t, 2, len(steps[0].Moves))
		w.carryOut(t, steps[0])
		assert.Equal(t, 2, len(w.Evicted))
		assert.Equal(t, v1alpha2.VictimMoved, w.Reasons[w.Evicted[0]])
		assert.Equal(t, 5, len(w.Placement()))

		w.carryOut(t, steps[1:]...)
		assert.Equal(t, 3, w.busyGPUs())
		assert.Equal(t, 5, len(w.Placement()))
		assert.Equal(t, 0, len(w.steps(t)))
	}
}

func TestCompactionFreesNodesAndThenGPUs(t *testing.T) {
	w := newWorkloads(t, "flex-170:2", "flex-170", "flex-170", "flex-170:2")
	w.UpdateNode("d", func(n *plantest.Node) { n.Spec.Unschedulable = true })
	w.scatter(4)
	w.UpdateNode("d", func(n *plantest.Node) { n.Spec.Unschedulable = false })
	assert.Equal(t, 4, w.busyGPUs())
	steps := w.steps(t)
	assert.Equal(t, 3, len(steps))
	assert.Equal(t, []bool{true, true, false}, []bool{steps[0].FreesNode, steps[1].FreesNode, steps[2].FreesNode})
	w.carryOut(t, steps...)
	assert.Equal(t, 3, len(w.Evicted))
	assert.Equal(t, 1, w.busyGPUs())
	assert.Equal(t, 4, len(w.Placement()))
}

func TestWhoIsNotMoved(t *testing.T) {
	annotated := func(key, value string) option {
		return func(pod *corev1.Pod) { pod.Annotations = map[string]string{key: value} }
	}
	for name, tc := range map[string]struct {
		option option
		setUp  func(workloads)
		moves  bool
	}{
		"a replica is":             {option: all(), moves: true},
		"a Job's pod that asks is": {option: all(ownedBy("Job"), annotated(names.MovableAnnotation, "True")), moves: true},
		"a Job's pod":              {option: ownedBy("Job")},
		"a DaemonSet's pod":        {option: all(ownedBy("DaemonSet"), annotated(names.MovableAnnotation, "true"))},
		"a bare pod":               {option: all(annotated(names.MovableAnnotation, "true"), func(pod *corev1.Pod) { pod.OwnerReferences = nil })},
		"one that opts out":        {option: annotated(names.MovableAnnotation, "false")},
		"one that Karpenter keeps": {option: annotated("karpenter.sh/do-not-disrupt", "true")},
		"one with no budget":       {option: labelled("db"), setUp: func(w workloads) { w.budget("db", 0) }},
		"one that avoids the rest": {option: all(labelled("db"), avoiding("db"))},
		"one that lacks the CPU":   {option: cpus("20")},
		"one of another scheduler": {option: func(pod *corev1.Pod) { pod.Spec.SchedulerName = "other" }},
		"one whose claim stays": {option: all(), setUp: func(w workloads) {
			for _, claim := range w.Claims {
				claim.OwnerReferences = nil
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorkloads(t, "flex-170", "flex-170")
			w.scatter(2, tc.option)
			assert.Equal(t, 2, w.busyGPUs())
			if tc.setUp != nil {
				tc.setUp(w)
			}
			assert.Equal(t, tc.moves, len(w.steps(t)) > 0)
			w.Compacts = true
			w.run("large", whole(1))
			assert.Equal(t, tc.moves, len(w.Evicted) == 1)
		})
	}
}

func TestThePlannerMovesPodsByItselfOnlyIfAskedAndOfNoHigherPriority(t *testing.T) {
	w := newWorkloads(t, "flex-170:2", "flex-170:2")
	w.scatter(4)
	w.run("equal", whole(2))
	assert.Equal(t, 0, len(w.Evicted))
	w.End("equal")
	w.Compacts = true
	w.run("lower", whole(2), priority(-1))
	assert.Equal(t, 0, len(w.Evicted))
	w.add("first", whole(2))
	w.add("second", whole(2))
	assert.Equal(t, true, w.rest(5))
	assert.Equal(t, 2, len(w.Evicted))
	assert.Equal(t, 5, len(w.Placement()))
	assert.Equal(t, true, w.Placement()["first"] != "")
}

func TestTwoPodsAreNotMovedToOnePlace(t *testing.T) {
	w := newWorkloads(t, "flex-170:2", "flex-170")
	w.run("fixed", share(400), on("b"))
	w.deploy("x", share(600), on("a"))
	w.deploy("y", share(600), on("a"))
	w.Settle()
	for _, name := range []string{"x.1", "y.1"} {
		w.Update(name, func(pod *corev1.Pod) { pod.Spec.NodeSelector = nil })
	}
	w.run("large", whole(2))
	assert.Equal(t, []string{"free 1 of a: y.1>b"}, describe(w.steps(t)))
}

func TestAStepIsDroppedOnceItsPlaceIsTaken(t *testing.T) {
	for _, waits := range []bool{false, true} {
		w := newWorkloads(t, "flex-170", "flex-170")
		w.scatter(2)
		if waits {
			w.run("large", whole(1))
		}
		steps := w.steps(t)
		w.run("newcomer", share(900), on(steps[0].Moves[0].To))
		w.carryOut(t, steps...)
		assert.Equal(t, 0, len(w.Evicted))
	}
}
