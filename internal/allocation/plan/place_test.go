package plan_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
)

func (c cluster) podsByNode() []int {
	counts := map[string]int{}
	for _, node := range c.Placement() {
		counts[node]++
	}
	return slices.Sorted(maps.Values(counts))
}

func TestABurstFillsOneNodeBeforeTheNext(t *testing.T) {
	c := newCluster(t, "flex-170:2", "flex-170:2", "flex-170:2")
	for i := range 10 {
		c.add(fmt.Sprint("pod", i), share(250))
	}
	nominated := map[string]int{}
	for _, decision := range c.Plan().Pods {
		nominated[decision.Node]++
	}
	assert.Equal(t, map[string]int{"a": 8, "b": 2}, nominated)
	c.Settle()
	assert.Equal(t, []int{2, 8}, c.podsByNode())
}

func TestABalancedFleetIsSpread(t *testing.T) {
	c := newCluster(t, "flex-170:2", "flex-170:2", "flex-170:2")
	for _, n := range c.Nodes {
		for uid, gpu := range n.State.Spec.AllocatableDevices {
			gpu.Balanced = true
			n.State.Spec.AllocatableDevices[uid] = gpu
		}
	}
	for i := range 6 {
		c.add(fmt.Sprint("pod", i), share(100))
	}
	c.Settle()
	assert.Equal(t, []int{2, 2, 2}, c.podsByNode())
}

func TestWhichNodeIsNominated(t *testing.T) {
	prefers := func(pod *corev1.Pod) {
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: make([]corev1.PreferredSchedulingTerm, 1)}}
	}
	port := func(pod *corev1.Pod) { pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 80}} }
	taint := func(effect corev1.TaintEffect) func(*corev1.Node) {
		return func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{{Key: "k", Effect: effect}} }
	}
	for name, tc := range map[string]struct {
		// first is on node b, which is changed afterwards.
		first, second option
		change        func(*corev1.Node)
		want          string
	}{
		"the node in use":         {want: "b"},
		"a selector":              {second: on("a"), want: "a"},
		"too little CPU":          {first: cpus("20"), second: cpus("20"), want: "a"},
		"a host port":             {first: port, second: port, want: "a"},
		"its anti-affinity":       {first: labelled("x"), second: avoiding("x"), want: "a"},
		"another's anti-affinity": {first: avoiding("x"), second: labelled("x"), want: "a"},
		"a service's replica":     {first: ownedBy("ReplicaSet"), second: ownedBy("ReplicaSet"), want: "a"},
		"a job's pod":             {first: ownedBy("Job"), second: ownedBy("Job"), want: "b"},
		"a taint":                 {change: taint(corev1.TaintEffectNoSchedule), want: "a"},
		"a mild taint":            {change: taint(corev1.TaintEffectPreferNoSchedule), want: "a"},
		"a cordon":                {change: func(n *corev1.Node) { n.Spec.Unschedulable = true }, want: "a"},
		"a preference":            {second: prefers},
		"no node":                 {second: on("c")},
		"a spread": {second: func(pod *corev1.Pod) {
			pod.Spec.TopologySpreadConstraints = make([]corev1.TopologySpreadConstraint, 1)
		}},
		"a volume that is not bound": {second: func(pod *corev1.Pod) {
			pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{}}}}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, "flex-170", "flex-170")
			c.run("first", share(100), orNone(tc.first), on("b"))
			if tc.change != nil {
				tc.change(c.Nodes["b"].Node)
			}
			c.add("second", share(100), orNone(tc.second))
			decision := c.decide("second")
			assert.Equal(t, tc.want, decision.Node)
			assert.Equal(t, false, decision.KeepGate)
		})
	}
}

func orNone(o option) option {
	if o == nil {
		return all()
	}
	return o
}

func TestGPUsOfOneModelArePreferred(t *testing.T) {
	c := newCluster(t, "flex-170,arc-pro-b60", "flex-170:2")
	c.add("pair", whole(2))
	assert.Equal(t, "b", c.decide("pair").Node)
}

func TestAnExtendedResourceIsPlannedUnlessADevicePluginMayServeIt(t *testing.T) {
	c := newCluster(t, "flex-170:2", "flex-170:2", "flex-170:2")
	c.run("first", whole(1), on("b"))
	c.AddPod("second", extended)
	assert.Equal(t, "b", c.decide("second").Node)
	c.Nodes["c"].Status.Allocatable[names.ResourceI915] = resource.MustParse("2")
	c.AddPod("third", extended)
	decision := c.decide("third")
	assert.Equal(t, "", decision.Node)
	assert.Equal(t, false, decision.KeepGate)
}

func TestTheGateStaysWhileOthersHoldThePodBack(t *testing.T) {
	c := newCluster(t, "flex-170")
	c.add("queued", whole(1), func(pod *corev1.Pod) {
		pod.Spec.SchedulingGates = append(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: "kueue.x-k8s.io/admission"})
	})
	c.AddPod("claimless", using("missing"))
	c.add("free", whole(1))
	assert.Equal(t, 1, len(c.Plan().Pods))
	assert.Equal(t, "a", c.Pods["free"].Status.NominatedNodeName)
	c.Now = c.Now.Add(time.Minute)
	c.Plan()
	assert.Equal(t, []bool{true, false}, []bool{c.isGated("queued"), c.isGated("claimless")})
}

func TestTwoPodsWithOneClaimTakeItsRoomOnce(t *testing.T) {
	c := newCluster(t, "flex-170:2")
	c.add("first", whole(1))
	c.AddPod("second", using("first-0"))
	c.add("third", whole(1))
	assert.Equal(t, "a", c.decide("third").Node)
}

func TestAPlanThatTheSchedulerNeverFollowsLapses(t *testing.T) {
	c := newCluster(t, "flex-170")
	c.add("first", whole(1))
	c.add("second", whole(1))
	assert.Equal(t, "", c.decide("second").Node)
	c.Now = c.Now.Add(time.Hour)
	c.add("third", whole(1))
	assert.Equal(t, "a", c.decide("third").Node)
}
