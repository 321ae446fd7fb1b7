package plan_test

import "testing"

// It needs no guarantee: a limit of GPUs and priorities will do.
func TestReviewNoHoldForAGPUThatIsOnlyPromised(t *testing.T) {
	c := newCluster(t, "flex-170", "flex-170")
	c.limit(gpus(1))
	c.run("own", whole(1), priority(urgent), on("a"))
	c.run("guest", share(500), in("other"))
	c.add("ahead", share(100), priority(5))
	c.add("behind", share(600), priority(5))
	writes := 0
	for range 20 {
		writes += len(c.Plan().Holds)
		c.Schedule()
	}
	if writes > 0 {
		t.Errorf("%d writes of holds in 20 passes, for a pod that is over its quota; evicted %v", writes, c.Evicted)
	}
}

// small reclaims from guest, large preempts small, and guest preempts large, which has borrowed.
func TestReviewThreePodsDoNotEvictEachOtherInTurn(t *testing.T) {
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
func TestReviewThreePodsOfWholeGPUsDoNotEvictEachOtherInTurn(t *testing.T) {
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
