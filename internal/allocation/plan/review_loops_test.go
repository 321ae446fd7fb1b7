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
