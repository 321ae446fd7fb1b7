package plan_test

import (
	"fmt"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
)

func TestTheSmallestIdleNodeIsOpenedFirst(t *testing.T) {
	c := newCluster(t)
	c.AddNode("more-gpus", "flex-170:4", 32)
	c.AddNode("more-cpus", "flex-170:2", 64)
	c.AddNode("smallest", "flex-170:2", 32)
	c.add("pod", whole(1))
	assert.Equal(t, "smallest", c.decide("pod").Node)
}

func TestTheOnlyNodeOfTheLargestSizeIsKeptForThePodThatNeedsIt(t *testing.T) {
	c := newCluster(t)
	c.AddNode("largest", "flex-170:8", 128)
	for _, name := range []string{"a", "b", "c", "d"} {
		c.AddNode(name, "flex-170:8", 96)
	}
	for i := range 8 {
		c.run(fmt.Sprint("usual-", i), whole(1), cpus("12"))
	}
	// Only the largest node would still have CPU for all its other GPUs.
	c.run("hungry", whole(1), cpus("18"))
	c.add("large", whole(8), cpus("120"))
	assert.Equal(t, "largest", c.decide("large").Node)
}

func TestTheOnlyNodeWithLargeGPUsIsKept(t *testing.T) {
	c := newCluster(t)
	c.AddNode("a", "arc-pro-b60:2", 32)
	c.AddNode("b", "flex-170:2", 64)
	c.AddNode("c", "flex-170:2", 64)
	c.add("pod", whole(1))
	assert.Equal(t, "b", c.decide("pod").Node)
}

func TestAPodLeavesCPUForTheOtherGPUsOfItsNode(t *testing.T) {
	c := newCluster(t)
	c.AddNode("a", "flex-170:4", 32)
	c.AddNode("b", "flex-170:4", 64)
	c.run("first", whole(1), cpus("4"), on("a"))
	c.run("second", whole(1), cpus("4"), on("b"))
	// After it, node a would still have CPU for one small pod, but two GPUs.
	c.add("hungry", whole(1), cpus("24"))
	assert.Equal(t, "b", c.decide("hungry").Node)
}

func TestAShareGoesWhereItLeavesNoUselessRest(t *testing.T) {
	c := newCluster(t, "flex-170", "flex-170")
	c.run("first", share(500), on("a"))
	c.run("second", share(600), on("b"))
	c.add("third", share(400))
	assert.Equal(t, "b", c.decide("third").Node)
}
