package plan_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func TestFreeRoomGoesToAGuaranteedPodBehindALargerOne(t *testing.T) {
	c := newCluster(t, "flex-170")
	c.guarantee("a", gpus(1))
	c.guarantee("b", v1alpha2.GpuAmounts{})
	c.add("borrower", whole(1), in("b"))
	c.add("large", whole(2), in("a"))
	c.add("small", whole(1), in("a"))
	c.Settle()
	c.expect(t, c.Placement()["small"] != "" && len(c.Evicted) == 0, "the borrower is started and evicted")
}

func TestAShareThatOpensAnotherGPUHasNoFirstTurn(t *testing.T) {
	c := newCluster(t, "flex-170:2")
	c.guarantee("a", gpus(1))
	c.guarantee("b", gpus(1))
	c.run("a0", whole(1), in("a"))
	c.add("a1", share(100), in("a"))
	c.add("b0", whole(1), in("b"))
	c.Settle()
	c.expect(t, c.Placement()["b0"] != "" && len(c.Evicted) == 0, "the borrower is started and evicted")
}

func TestGuaranteedSharesWaitOneGracePeriodForOneGPU(t *testing.T) {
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

func TestRoomThatIsComingIsKeptFromBorrowers(t *testing.T) {
	c := newCluster(t, "flex-170")
	c.guarantee("a", gpus(1))
	c.run("old", share(100), in("b"))
	c.terminate("old", 30*time.Second)
	c.run("owner", whole(1), in("a"))
	c.Now = c.Now.Add(25 * time.Second)
	c.run("new", share(100), in("b"))
	c.expect(t, c.Placement()["new"] == "", "a borrower starts on the GPU that the owner waits for")
}

func TestAPodWithinItsGuaranteeKeepsTheRoomThatItCountsOn(t *testing.T) {
	c := newCluster(t, "flex-170", "flex-170", "flex-170")
	for _, team := range []string{"web", "lab"} {
		c.Quotas = append(c.Quotas, &v1alpha2.GpuQuota{ObjectMeta: metav1.ObjectMeta{Namespace: team, Name: team}, Spec: v1alpha2.GpuQuotaSpec{Guaranteed: millicores(1000)}})
	}
	for _, node := range []string{"a", "b", "c"} {
		c.run("job-"+node, whole(1), on(node))
	}
	c.run("share-1", share(500), in("web"))
	c.run("share-2", share(500), in("web"))
	c.Update("job-a", func(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.NewTime(c.Now)) })
	c.run("vf", vf(1024), in("lab"))
	c.EndVictims()
	c.Settle()
	assert.Equal(t, []string{"job-c"}, c.victims())
	assert.Equal(t, placement{"job-b": "b", "share-1": "c", "share-2": "c", "vf": "a"}, c.Placement())
}

func TestAGuaranteedPodDoesNotWaitForASlowEndElsewhere(t *testing.T) {
	c := newCluster(t, "flex-170:2")
	c.guarantee("a", gpus(1))
	c.guarantee("c", gpus(1))
	c.run("slow", whole(1), in("c"))
	c.run("borrower", whole(1), in("b"))
	c.terminate("slow", time.Hour)
	c.run("owner", whole(1), in("a"))
	c.expect(t, len(c.Evicted) == 1, "it waits an hour beside a borrower with no grace period")
}

func TestAGuaranteedPodTakesOverABorrowersHold(t *testing.T) {
	c := newCluster(t, "flex-170")
	c.guarantee("a", gpus(1))
	c.run("low", whole(1), in("b"))
	c.run("high", whole(1), in("b"), priority(urgent))
	c.run("owner", whole(1), in("a"))
	c.EndVictims()
	c.Settle()
	c.expect(t, c.Placement()["owner"] != "", "the borrower is started and evicted, and the owner waits two grace periods")
}

// small reclaims from guest, large preempts small, and guest preempts large, which has borrowed.
func TestThreePodsDoNotEvictEachOtherInTurn(t *testing.T) {
	w := newWorkloads(t, "flex-170")
	w.guarantee("a", millicores(500))
	w.deploy("guest", whole(1), in("b"), priority(2))
	w.Settle()
	w.deploy("small", share(250), in("a"))
	w.deploy("large", whole(1), in("a"), priority(1))
	if !w.rest(12) {
		t.Errorf("evictions do not stop: %v", w.Evicted)
	}
}

// The same with whole GPUs alone.
func TestThreePodsOfWholeGPUsDoNotEvictEachOtherInTurn(t *testing.T) {
	w := newWorkloads(t, "flex-170:2")
	w.guarantee("a", gpus(1))
	w.deploy("guest", whole(2), in("b"), priority(2))
	w.Settle()
	w.deploy("small", whole(1), in("a"))
	w.deploy("large", whole(2), in("a"), priority(1))
	if !w.rest(12) {
		t.Errorf("evictions do not stop: %v", w.Evicted)
	}
}

func TestWithNoRivalAPodPreemptsItsOwnTeamBeyondTheGuarantee(t *testing.T) {
	c := newCluster(t, "flex-170:2")
	c.guarantee("a", gpus(1))
	c.run("small", whole(1), in("a"))
	c.run("large", whole(2), in("a"), priority(urgent))
	c.finish()
	assert.Equal(t, placement{"large": "a"}, c.Placement())
}

func TestPriorityTakesNoNamespaceBelowItsGuarantee(t *testing.T) {
	c := newCluster(t, "flex-170:2")
	c.guarantee("a", gpus(1))
	c.run("large", whole(2), in("a"))
	c.run("guest", whole(1), in("b"), priority(urgent))
	assert.Equal(t, 0, len(c.Evicted))
}

func TestAHoldOutlastsTheVictimOfAnotherHoldThatItCountsOn(t *testing.T) {
	c := newCluster(t, "flex-170:2")
	c.guarantee("a", gpus(2))
	c.run("borrower", whole(2), in("b"), func(pod *corev1.Pod) { pod.Spec.TerminationGracePeriodSeconds = new(int64(3600)) })
	c.add("x", whole(1), in("a"))
	c.run("y", whole(1), in("a"))
	assert.Equal(t, 2, c.holds())
	for _, hold := range c.Nodes["a"].State.Spec.Holds {
		assert.Equal(t, true, hold.Until.After(c.Now.Add(time.Hour)))
	}
}
