package plan_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/quota"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func memory(amount string) v1alpha2.GpuAmounts {
	return v1alpha2.GpuAmounts{Memory: new(resource.MustParse(amount))}
}

func TestWhatAPodIsCharged(t *testing.T) {
	for name, tc := range map[string]struct {
		claim parameters
		want  quota.Amounts
	}{
		"a whole GPU":            {whole(1), quota.Amounts{14248 << 20, 1000, 0, 1}},
		"a share":                {share(250), quota.Amounts{1 << 30, 250, 0, 1}},
		"a share with no memory": {parameters{Millicores: 250}, quota.Amounts{3562 << 20, 250, 0, 1}},
		"two tiny shares":        {parameters{Count: 2, Millicores: 1}, quota.Amounts{30 << 20, 2, 0, 2}},
		"two VFs":                {parameters{Count: 2, Type: "vf", Memory: 2048, Millicores: 100}, quota.Amounts{4 << 30, 200, 2, 1}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, "flex-170:2")
			limit := c.limit(v1alpha2.GpuAmounts{})
			c.add("pod", tc.claim)
			c.Plan()
			assert.Equal(t, tc.want, quota.AmountsOf(limit.Status.Used))
			assert.Equal(t, quota.Amounts{}, quota.AmountsOf(limit.Status.Allocated))
			c.Settle()
			assert.Equal(t, tc.want, quota.AmountsOf(limit.Status.Used))
			assert.Equal(t, tc.want, quota.AmountsOf(limit.Status.Allocated))
			assert.Equal(t, 0, len(limit.Status.AdmittedPods)+len(limit.Status.AdmittedAllocations))
		})
	}
}

func TestRoomGoesByPriorityAndThenByAge(t *testing.T) {
	c := newCluster(t, "flex-170:4")
	c.limit(millicores(2000))
	c.add("old", whole(1))
	c.add("young", whole(1))
	c.add("important", whole(1), priority(1))
	c.Settle()
	assert.Equal(t, placement{"old": "a", "important": "a"}, c.Placement())
	decision := c.decide("young")
	assert.Equal(t, "exceeded GpuQuota limit, requested: millicores=1000", decision.OverQuota)
	assert.Equal(t, true, decision.KeepGate)
}

func TestSmallPodsDoNotStarveALargeOne(t *testing.T) {
	c := newCluster(t, "flex-170:4")
	c.limit(millicores(1000))
	c.run("first", share(100))
	c.run("large", whole(1))
	c.run("second", share(100))
	c.End("first")
	c.Settle()
	assert.Equal(t, placement{"large": "a"}, c.Placement())
}

func TestAPodThatCannotRunHoldsNoRoom(t *testing.T) {
	c := newCluster(t, "flex-170:4")
	c.limit(millicores(1000))
	c.run("homeless", whole(1), on("nowhere"))
	c.run("too-large", whole(2))
	c.run("small", share(100))
	assert.Equal(t, placement{"small": "a"}, c.Placement())
	// An autoscaler may help the first, and not the second.
	assert.Equal(t, false, c.isGated("homeless"))
	assert.Equal(t, true, c.isGated("too-large"))
}

func TestAPodThatTheSchedulerRefusesGivesItsRoomBack(t *testing.T) {
	c := newCluster(t, "flex-170:4")
	limit := c.limit(millicores(1000))
	c.add("refused", whole(1))
	c.add("next", whole(1))
	c.Plan()
	c.Update("refused", func(pod *corev1.Pod) {
		pod.Status = corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable}}}
	})
	c.Plan()
	assert.Equal(t, "[next]", fmt.Sprint(limit.Status.AdmittedPods))
}

func TestPodsWithSeveralClaimsAreAdmittedWhole(t *testing.T) {
	c := newCluster(t, "flex-170:4")
	c.limit(millicores(3000))
	c.AddPod("first", nil, whole(1), whole(1))
	c.AddPod("second", nil, whole(1), whole(1))
	c.Settle()
	assert.Equal(t, placement{"first": "a"}, c.Placement())
	c.End("first")
	c.Settle()
	assert.Equal(t, placement{"second": "a"}, c.Placement())
}

func TestAPodGoesWhereItsQuotaIsEnough(t *testing.T) {
	c := newCluster(t, "arc-pro-b60", "flex-170")
	c.limit(memory("16Gi"))
	c.run("pod", whole(1), func(pod *corev1.Pod) { pod.Spec.TopologySpreadConstraints = make([]corev1.TopologySpreadConstraint, 1) })
	assert.Equal(t, placement{"pod": "b"}, c.Placement())
}

func TestGPUsBoundsHowManyANamespaceIsOn(t *testing.T) {
	c := newCluster(t, "flex-170:3", "flex-170:3")
	c.limit(v1alpha2.GpuAmounts{GPUs: new(int64(1))})
	c.run("three", parameters{Count: 3, Millicores: 1})
	c.run("first", share(400), on("b"))
	c.run("second", share(400))
	c.run("third", share(400))
	assert.Equal(t, placement{"first": "b", "second": "b"}, c.Placement())
}

func TestAClaimCountsUntilItsNodeHasUnpreparedIt(t *testing.T) {
	c := newCluster(t, "flex-170", "flex-170")
	c.limit(millicores(1000))
	c.run("first", whole(1), on("a"))
	c.Nodes["a"].Silent = true
	c.End("first")
	c.run("second", whole(1), on("b"), ungated)
	assert.Equal(t, placement{}, c.Placement())
	c.Wake(c.Nodes["a"])
	c.Settle()
	assert.Equal(t, placement{"second": "b"}, c.Placement())
}

func TestAllocationsThatWentPastThePlannerAreReservedOnlyAsFarAsTheyFit(t *testing.T) {
	c := newCluster(t, "flex-170:4")
	c.AddPod("first", ungated, whole(1), whole(1))
	c.AddPod("second", ungated, whole(1), whole(1))
	c.Schedule()
	limit := c.limit(millicores(3000))
	c.Settle()
	assert.Equal(t, 2, len(c.Nodes["a"].State.Spec.AllocatedClaims))
	assert.Equal(t, true, quota.IsOverdrawn(limit))
	c.End("first")
	c.Settle()
	assert.Equal(t, "second-1", c.Nodes["a"].State.Spec.AllocatedClaims["second-1"].Name)
}

func TestPodsThatNoSchedulerComesForKeepNoOtherNamespaceWaiting(t *testing.T) {
	c := newCluster(t, "flex-170:2")
	limit := c.limit(millicores(1000))
	c.run("filler", whole(1), in("other"))
	c.add("abandoned", whole(1), in("other"), priority(1), ungated)
	c.add("pod", whole(1))
	c.Plan()
	assert.Equal(t, "[pod]", fmt.Sprint(limit.Status.AdmittedPods))
	// Nor does one that is admitted keep its room for ever.
	c.add("next", whole(1))
	c.Now = c.Now.Add(time.Hour)
	c.Plan()
	assert.Equal(t, "[next]", fmt.Sprint(limit.Status.AdmittedPods))
}

func TestAPodIsAdmittedIfOnlyTheSchedulerFindsItANode(t *testing.T) {
	c := newCluster(t, "flex-170:2")
	c.limit(millicores(2000))
	onPort := func(ip string) option {
		return func(pod *corev1.Pod) {
			pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostIP: ip, HostPort: 80}}
		}
	}
	c.run("first", whole(1), onPort("192.0.2.1"))
	c.run("second", whole(1), onPort("192.0.2.2"))
	assert.Equal(t, placement{"first": "a", "second": "a"}, c.Placement())
}

func TestNoHoldForAGPUThatIsOnlyPromised(t *testing.T) {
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
