package plan_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/plan/plantest"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func (c cluster) terminate(name string, grace time.Duration) {
	c.Update(name, func(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.NewTime(c.Now.Add(grace))) })
}

func (c cluster) expect(t *testing.T, ok bool, what string) {
	t.Helper()
	if !ok {
		t.Errorf("%s: placement %v, evicted %v %v, %d holds", what, c.Placement(), c.Evicted, c.Reasons, c.holds())
	}
}

func TestReviewAGuaranteeOfOneAmountDoesNotCoverTheFleet(t *testing.T) {
	for name, tc := range map[string]struct {
		one   v1alpha2.GpuAmounts
		claim parameters
	}{
		"millicores, and shares of memory alone": {millicores(1000), parameters{Memory: 12000}},
		"millicores, and shares of few of them":  {millicores(1000), parameters{Memory: 12000, Millicores: 100}},
		"memory, and shares of millicores":       {memory("8Gi"), share(900)},
		"memory, and shares of millicores alone": {memory("14Gi"), parameters{Millicores: 900}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, "flex-170:4")
			a := c.guarantee("a", tc.one)
			c.guarantee("b", millicores(3000))
			for i := range 4 {
				c.run(fmt.Sprint("a", i), tc.claim, in("a"))
			}
			c.run("b0", whole(1), in("b"))
			c.finish()
			c.expect(t, c.Placement()["b0"] != "", fmt.Sprint("b uses none of its three GPUs, and GuaranteesFit is ", a.Status.Conditions[0].Status))
		})
	}
}

func TestReviewAShareOfMemoryAloneIsWithinAGuaranteeOfMillicores(t *testing.T) {
	c := newCluster(t, "flex-170")
	c.guarantee("a", millicores(1000))
	c.run("borrower", whole(1), in("b"))
	c.run("a0", parameters{Memory: 2048}, in("a"))
	c.finish()
	c.expect(t, c.Placement()["a0"] != "", "it waits")
}

func TestReviewFreeRoomGoesToAGuaranteedPodBehindALargerOne(t *testing.T) {
	c := newCluster(t, "flex-170")
	c.guarantee("a", gpus(1))
	c.guarantee("b", v1alpha2.GpuAmounts{})
	c.add("borrower", whole(1), in("b"))
	c.add("large", whole(2), in("a"))
	c.add("small", whole(1), in("a"))
	c.Settle()
	c.expect(t, c.Placement()["small"] != "" && len(c.Evicted) == 0, "the borrower is started and evicted")
}

func TestReviewGuaranteedSharesWaitOneGracePeriodForOneGPU(t *testing.T) {
	c := newCluster(t, "flex-170")
	c.guarantee("a", millicores(1000))
	for i := range 4 {
		c.run(fmt.Sprint("b", i), share(250), in("b"))
	}
	for i := range 4 {
		c.add(fmt.Sprint("a", i), share(250), in("a"))
	}
	c.Settle()
	periods := 0
	for ; c.Placement()["a3"] == "" && periods < 9; periods++ {
		c.EndVictims()
		c.Settle()
	}
	assert.Equal(t, 1, periods)
}

func TestReviewRoomThatIsComingIsKeptFromBorrowers(t *testing.T) {
	c := newCluster(t, "flex-170")
	c.guarantee("a", gpus(1))
	c.run("old", share(100), in("b"))
	c.terminate("old", 30*time.Second)
	c.run("owner", whole(1), in("a"))
	c.Now = c.Now.Add(25 * time.Second)
	c.run("new", share(100), in("b"))
	c.expect(t, c.Placement()["new"] == "", "a borrower starts on the GPU that the owner waits for")
}

func TestReviewAGuaranteedPodDoesNotWaitForASlowEndElsewhere(t *testing.T) {
	c := newCluster(t, "flex-170:2")
	c.guarantee("a", gpus(1))
	c.guarantee("c", gpus(1))
	c.run("slow", whole(1), in("c"))
	c.run("borrower", whole(1), in("b"))
	c.terminate("slow", time.Hour)
	c.run("owner", whole(1), in("a"))
	c.expect(t, len(c.Evicted) == 1, "it waits an hour beside a borrower with no grace period")
}

func TestReviewAGuaranteedPodTakesOverABorrowersHold(t *testing.T) {
	c := newCluster(t, "flex-170")
	c.guarantee("a", gpus(1))
	c.run("low", whole(1), in("b"))
	c.run("high", whole(1), in("b"), priority(urgent))
	c.run("owner", whole(1), in("a"))
	c.EndVictims()
	c.Settle()
	c.expect(t, c.Placement()["owner"] != "", "the borrower is started and evicted, and the owner waits two grace periods")
}

func TestReviewBorrowersBesideGuaranteedSharesGiveWay(t *testing.T) {
	w := newWorkloads(t, "flex-170:2")
	w.Compacts = true
	w.guarantee("a", millicores(1000))
	w.guarantee("b", millicores(1000))
	for i := range 2 {
		w.deploy(fmt.Sprint("b", i), share(100), in("b"))
		w.Settle()
		w.run(fmt.Sprint("guest", i), share(900), in("guest"))
	}
	w.run("owner", whole(1), in("a"))
	w.rest(5)
	w.expect(t, w.Placement()["owner"] != "", fmt.Sprint("90% of the fleet is borrowed, and compact has ", len(w.steps(t)), " steps"))
}

func TestReviewAPodOnADeadNodeUsesUpNoGuarantee(t *testing.T) {
	c := newCluster(t, "flex-170", "flex-170")
	c.guarantee("a", gpus(1))
	c.run("lost", whole(1), in("a"), on("a"))
	c.run("borrower", whole(1), in("b"))
	c.UpdateNode("a", func(n *plantest.Node) {
		n.Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoExecute}}
	})
	c.terminate("lost", 30*time.Second)
	c.Now = c.Now.Add(5 * time.Minute)
	c.run("again", whole(1), in("a"))
	c.expect(t, len(c.Evicted) == 1, "nothing of the team runs, and it takes nothing back")
}

func TestReviewGuaranteesOfVFsAndGPUsAddUp(t *testing.T) {
	c := newCluster(t, "flex-170")
	a := c.guarantee("a", gpus(1))
	c.guarantee("b", v1alpha2.GpuAmounts{VFs: new(int64(4))})
	c.Settle()
	assert.Equal(t, metav1.ConditionFalse, a.Status.Conditions[0].Status)
}

func TestReviewAHoldLeavesGuaranteesFit(t *testing.T) {
	c := newCluster(t, "flex-170")
	a := c.guarantee("a", gpus(1))
	c.run("borrower", whole(1), in("b"))
	c.run("owner", whole(1), in("a"))
	assert.Equal(t, metav1.ConditionTrue, a.Status.Conditions[0].Status)
}

func TestReviewAShareThatOpensAnotherGPUHasNoFirstTurn(t *testing.T) {
	c := newCluster(t, "flex-170:2")
	c.guarantee("a", gpus(1))
	c.guarantee("b", gpus(1))
	c.run("a0", whole(1), in("a"))
	c.add("a1", share(100), in("a"))
	c.add("b0", whole(1), in("b"))
	c.Settle()
	c.expect(t, c.Placement()["b0"] != "" && len(c.Evicted) == 0, "the borrower is started and evicted")
}

func TestReviewAWinnerOverAnIdlePodIsNotEvictedAtOnce(t *testing.T) {
	c := newCluster(t, "flex-170")
	c.allowIdling("notebooks").Spec.Guaranteed = gpus(1)
	c.run("idle", whole(1), in("notebooks"))
	c.run("job", whole(1), in("batch"))
	c.run("next", whole(1), in("notebooks"))
	c.idle("idle", time.Hour)
	c.Settle()
	c.finish()
	assert.Equal(t, []string{"idle"}, c.Evicted)
}

func TestReviewIdlePodsOnOtherNodesGiveTheirQuota(t *testing.T) {
	c := newCluster(t, "flex-170", "flex-170", "flex-170:2")
	c.allowIdling(plantest.Namespace).Spec.Hard = gpus(2)
	for _, node := range []string{"a", "b"} {
		c.run("idle-"+node, whole(1), on(node))
		c.idle("idle-"+node, time.Hour)
	}
	c.run("waiting", whole(2))
	c.finish()
	c.expect(t, c.Placement()["waiting"] != "", "idle pods have all of its quota")
}

func TestReviewANewLeaderKnowsTheReplacementOfAnIdlePod(t *testing.T) {
	w := newWorkloads(t, "flex-170")
	w.allowIdling("notebooks").Spec.Guaranteed = gpus(1)
	w.deploy("x", whole(1), in("notebooks"))
	w.Settle()
	w.idle("x.1", time.Hour)
	w.run("job", whole(1), in("batch"))
	w.EndVictims()
	w.makers["x"]()
	w.Restart()
	w.rest(5)
	assert.Equal(t, []string{"x.1"}, w.Evicted)
}

func TestReviewAJobsLateReplacementOfAnIdlePodTakesNothingBack(t *testing.T) {
	w := newWorkloads(t, "flex-170")
	w.allowIdling("notebooks").Spec.Guaranteed = gpus(1)
	w.deploy("x", whole(1), in("notebooks"), ownedBy("Job"))
	w.Settle()
	w.idle("x.1", time.Hour)
	w.run("job", whole(1), in("batch"))
	w.finish()
	// A Job backs off for 80 seconds after its fourth failure.
	w.Now = w.Now.Add(80 * time.Second)
	w.rest(5)
	assert.Equal(t, []string{"x.1"}, w.Evicted)
}

func (w workloads) tryAll(t *testing.T) (planned int) {
	steps := w.steps(t)
	t.Log(describe(steps))
	w.carryOut(t, steps...)
	return len(steps)
}

func TestReviewAMovedPodKeepsItsQuota(t *testing.T) {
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

func TestReviewAMoveForAnotherNamespaceStrandsNoReplacement(t *testing.T) {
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

func TestReviewAStepIsCheckedAgainAfterOneOfItsPodsHasGone(t *testing.T) {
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

func TestReviewAMoveWithinANodeOpensNoIdleNode(t *testing.T) {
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

func TestReviewNothingIsMovedForAPodThatNeverPreempts(t *testing.T) {
	w := newWorkloads(t, "flex-170", "flex-170")
	w.scatter(2)
	w.run("large", whole(1), func(pod *corev1.Pod) { pod.Spec.PreemptionPolicy = new(corev1.PreemptNever) })
	w.tryAll(t)
	w.expect(t, w.Placement()["large"] != "", "it waits")
}
