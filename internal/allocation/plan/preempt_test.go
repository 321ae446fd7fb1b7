package plan_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/plan"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/plan/plantest"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const urgent = 100

func (c cluster) budget(app string, allowed int32) {
	c.Budgets = append(c.Budgets, &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: plantest.Namespace},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: selecting(app)}, Status: policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: allowed},
	})
}

func TestWhoIsEvicted(t *testing.T) {
	type pod struct {
		name   string
		claim  parameters
		option option
	}
	never := func(pod *corev1.Pod) { pod.Spec.PreemptionPolicy = new(corev1.PreemptNever) }
	for name, tc := range map[string]struct {
		nodes   []string
		running []pod
		setUp   func(cluster)
		urgent  pod
		want    []string
	}{
		"the lowest priority, before the fewest": {
			nodes: []string{"flex-170:2"}, running: []pod{{"x", whole(1), priority(5)}, {"y", share(100), nil}, {"z", share(100), nil}},
			urgent: pod{claim: whole(1)}, want: []string{"y", "z"},
		},
		"the fewest, before the youngest": {
			nodes: []string{"flex-170:2"}, running: []pod{{"x", whole(1), nil}, {"y", share(100), nil}, {"z", share(100), nil}},
			urgent: pod{claim: whole(1)}, want: []string{"x"},
		},
		"the youngest": {
			nodes: []string{"flex-170", "flex-170:2"}, running: []pod{{"x", whole(1), on("b")}, {"y", whole(1), on("a")}, {"z", whole(1), nil}},
			urgent: pod{claim: vf(1024)}, want: []string{"z"},
		},
		"one large share for a share": {
			nodes: []string{"flex-170"}, running: []pod{{"x", share(500), nil}, {"y", share(250), nil}, {"z", share(250), nil}},
			urgent: pod{claim: share(500)}, want: []string{"x"},
		},
		"all VFs for a change of mode": {
			nodes: []string{"flex-170"}, running: []pod{{"x", vf(1024), nil}, {"y", vf(1024), nil}}, urgent: pod{claim: share(1)}, want: []string{"x", "y"},
		},
		"one VF for two": {
			nodes: []string{"flex-170"}, running: []pod{{"x", vf(6000), nil}, {"y", vf(6000), nil}},
			urgent: pod{claim: parameters{Count: 2, Type: "vf", Memory: 3000}}, want: []string{"y"},
		},
		"also for CPU": {
			nodes: []string{"flex-170:2"}, running: []pod{{"x", whole(1), cpus("20")}, {"y", whole(1), nil}}, urgent: pod{claim: whole(1), option: cpus("20")}, want: []string{"x"},
		},
		"not past a budget": {
			nodes: []string{"flex-170:2"}, running: []pod{{"x", whole(1), priority(5)}, {"y", share(100), labelled("db")}, {"z", share(100), labelled("db")}},
			setUp: func(c cluster) { c.budget("db", 1) }, urgent: pod{claim: whole(1)}, want: []string{"x"},
		},
		"its own namespace's, for quota": {
			nodes: []string{"flex-170:3", "flex-170"}, running: []pod{{"x", whole(1), on("b")}, {"other", whole(1), all(in("other"), priority(-1))}},
			setUp: func(c cluster) { c.limit(millicores(1000)) }, urgent: pod{claim: whole(1), option: on("a")}, want: []string{"x"},
		},
		"one that frees both a GPU and quota": {
			nodes: []string{"flex-170:2"}, running: []pod{{"x", whole(1), nil}, {"other", whole(1), in("other")}},
			setUp: func(c cluster) { c.limit(millicores(1000)) }, urgent: pod{claim: whole(1)}, want: []string{"x"},
		},
		"nobody if its quota is still full": {
			nodes: []string{"flex-170:2"}, running: []pod{{"x", whole(1), priority(urgent)}, {"other", whole(1), in("other")}},
			setUp: func(c cluster) { c.limit(millicores(1000)) }, urgent: pod{claim: whole(1)},
		},
		"nobody if it will not fit": {
			nodes: []string{"flex-170"}, running: []pod{{"x", share(100), nil}, {"y", share(100), priority(urgent)}}, urgent: pod{claim: whole(1)},
		},
		"nobody if CPU is lacking":    {nodes: []string{"flex-170"}, running: []pod{{"x", whole(1), nil}}, urgent: pod{claim: whole(1), option: cpus("33")}},
		"nobody where it cannot go":   {nodes: []string{"flex-170"}, running: []pod{{"x", whole(1), nil}}, urgent: pod{claim: whole(1), option: on("z")}},
		"nobody for preemption Never": {nodes: []string{"flex-170"}, running: []pod{{"x", whole(1), nil}}, urgent: pod{claim: whole(1), option: never}},
		"no DaemonSet's pod":          {nodes: []string{"flex-170"}, running: []pod{{"x", whole(1), ownedBy("DaemonSet")}}, urgent: pod{claim: whole(1)}},
		"no pod that shares its claim": {
			nodes: []string{"flex-170"}, running: []pod{{"x", whole(1), nil}},
			setUp: func(c cluster) { c.AddPod("y", using("x-0")); c.Settle() }, urgent: pod{claim: whole(1)},
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, tc.nodes...)
			for _, p := range tc.running {
				c.run(p.name, p.claim, orNone(p.option))
			}
			assert.Equal(t, len(tc.running), len(c.Placement()))
			if tc.setUp != nil {
				tc.setUp(c)
			}
			c.run("urgent", tc.urgent.claim, priority(urgent), orNone(tc.urgent.option))
			c.finish()
			assert.Equal(t, tc.want, c.victims(), cmpopts.EquateEmpty())
			assert.Equal(t, len(tc.want) > 0, c.Placement()["urgent"] != "")
			assert.Equal(t, 0, c.holds())
		})
	}
}

func fullOfShares(t *testing.T, gpus int) cluster {
	c := newCluster(t, fmt.Sprint("flex-170:", gpus))
	for i := range 2 * gpus {
		c.run(fmt.Sprint("filler", i), share(500))
	}
	return c
}

func TestNoOtherPodTakesTheRoom(t *testing.T) {
	for name, add := range map[string]func(cluster){
		"a claim":              func(c cluster) { c.add("urgent", whole(1), priority(urgent)) },
		"an extended resource": func(c cluster) { c.AddPod("urgent", all(extended, priority(urgent))) },
	} {
		t.Run(name, func(t *testing.T) {
			c := fullOfShares(t, 1)
			c.run("waiting", share(100))
			add(c)
			c.Settle()
			c.End("filler0")
			c.run("replacement", share(500))
			assert.Equal(t, placement{"filler1": "a"}, c.Placement())
			assert.Equal(t, name == "an extended resource", c.isGated("replacement"))
			c.finish()
			assert.Equal(t, placement{"urgent": "a"}, c.Placement())
			assert.Equal(t, false, c.isGated("replacement"))
			assert.Equal(t, 0, c.holds())
		})
	}
}

func TestNobodyIsEvictedBeforeTheHoldIsPublished(t *testing.T) {
	c := fullOfShares(t, 1)
	c.Nodes["a"].Silent = true
	c.run("urgent", whole(1), priority(urgent))
	assert.Equal(t, 1, c.holds())
	assert.Equal(t, 0, len(c.Evicted))
	c.End("urgent")
	c.Settle()
	assert.Equal(t, 0, c.holds())
}

func TestAHoldIsGivenUpIfAnotherPodGotInFirst(t *testing.T) {
	c := newCluster(t, "flex-170")
	c.run("filler", share(500))
	c.Nodes["a"].Silent = true
	c.run("urgent", whole(1), priority(urgent))
	c.run("equal", share(100), priority(urgent), ungated)
	c.Wake(c.Nodes["a"])
	c.Settle()
	assert.Equal(t, 0, c.holds()+len(c.Evicted))
}

func TestANewLeaderAtEachStepCostsNoExtraVictim(t *testing.T) {
	c := fullOfShares(t, 2)
	c.add("urgent", whole(1), priority(urgent))
	for step := range 12 {
		c.Restart()
		c.Plan()
		c.Schedule()
		if ended := step - 5; ended >= 0 && ended < len(c.Evicted) {
			c.End(c.Evicted[ended])
		}
	}
	assert.Equal(t, []string{"filler2", "filler3"}, c.victims())
	assert.Equal(t, "a", c.Placement()["urgent"])
	assert.Equal(t, 0, c.holds())
}

func TestRoomThatIsComingCostsNoVictim(t *testing.T) {
	c := newCluster(t, "flex-170:2")
	c.run("old", whole(1))
	c.run("young", whole(1))
	c.add("first", share(500), priority(urgent))
	c.add("second", share(500), priority(urgent))
	c.Settle()
	c.finish()
	assert.Equal(t, placement{"old": "a", "first": "a", "second": "a"}, c.Placement())
}

func TestAPodThatDoesNotEndIsNotWaitedForForEver(t *testing.T) {
	c := newCluster(t, "flex-170:2")
	c.run("old", whole(1))
	c.run("stuck", whole(1))
	c.run("urgent", whole(1), priority(urgent))
	assert.Equal(t, []string{"stuck"}, c.victims())
	c.Now = c.Plan().Again.Add(time.Second)
	c.Settle()
	assert.Equal(t, []string{"old", "stuck"}, c.victims())
}

func TestAVictimThatCannotBeEvictedIsSpared(t *testing.T) {
	c := newCluster(t, "flex-170:2")
	c.run("old", whole(1))
	c.run("young", whole(1))
	c.Nodes["a"].Silent = true
	c.run("urgent", whole(1), priority(urgent))
	c.Planner.Spare(plan.NewPod(c.Pods["young"]), c.Now)
	c.Wake(c.Nodes["a"])
	c.Settle()
	assert.Equal(t, []string{"old"}, c.victims())
}

func TestTheVictimsForQuotaAreThoseThatFreeWhatIsShort(t *testing.T) {
	c := newCluster(t, "flex-170:8")
	c.limit(v1alpha2.GpuAmounts{Memory: new(resource.MustParse("7Gi"))})
	c.run("much-memory", parameters{Millicores: 100, Memory: 4096})
	for _, name := range []string{"a", "b", "c"} {
		c.run(name, share(900))
	}
	c.run("urgent", parameters{Millicores: 100, Memory: 3072}, priority(urgent))
	c.finish()
	assert.Equal(t, []string{"much-memory"}, c.victims())
}

func TestTheGPUThatLeavesAQuotaIsTheOneWithFewestPods(t *testing.T) {
	c := newCluster(t, "flex-170", "flex-170", "flex-170")
	c.limit(v1alpha2.GpuAmounts{GPUs: new(int64(2))})
	c.run("alone", share(100), on("a"))
	c.run("first", share(500), on("b"))
	c.run("second", share(500), on("b"))
	c.run("urgent", whole(1), priority(urgent), on("c"))
	c.finish()
	assert.Equal(t, []string{"alone"}, c.victims())
}

func TestANominationIsWithdrawnUntilItHasGone(t *testing.T) {
	c := newCluster(t, "flex-170")
	c.Nodes["a"].Silent = true
	c.run("victim", whole(1))
	c.run("urgent", whole(1), priority(urgent))
	assert.Equal(t, "a", c.decide("urgent").Node)
	c.Update("victim", priority(urgent))
	c.Now = c.Now.Add(time.Hour)
	assert.Equal(t, true, c.decide("urgent").Withdraw)
	// The write is lost.
	c.Update("urgent", func(pod *corev1.Pod) { pod.Status.NominatedNodeName = "a" })
	assert.Equal(t, true, c.decide("urgent").Withdraw)
	assert.Equal(t, false, c.decide("urgent").Withdraw)
}

func TestNobodyIsEvictedForQuotaThatIsPromisedToAnother(t *testing.T) {
	c := newCluster(t, "flex-170:8")
	c.limit(millicores(2000))
	c.run("equal", whole(1), priority(urgent))
	c.run("filler", whole(1))
	c.run("large", whole(2), priority(urgent))
	c.run("small", whole(1), priority(urgent))
	assert.Equal(t, 0, len(c.Evicted))
}

func TestAVictimsReplacementDoesNotJoinItsClaim(t *testing.T) {
	c := newCluster(t, "flex-170")
	c.run("victim", whole(1))
	c.run("urgent", whole(1), priority(urgent))
	c.AddPod("replacement", using("victim-0"))
	c.Settle()
	c.finish()
	assert.Equal(t, placement{"urgent": "a"}, c.Placement())
	assert.Equal(t, []string{"victim"}, c.victims())
}

func TestTheHeldNodeIsNominatedForAsLongAsTheHoldStands(t *testing.T) {
	c := fullOfShares(t, 1)
	c.Nodes["a"].Silent = true
	c.run("urgent", whole(1), priority(urgent))
	assert.Equal(t, "a", c.decide("urgent").Node)
	c.Planner.Spare(plan.NewPod(c.Pods["filler0"]), c.Now)
	c.Plan()
	assert.Equal(t, "", c.Pods["urgent"].Status.NominatedNodeName)
}

func TestAnExtendedResourceKeepsTheQuotaThatWasFreedForIt(t *testing.T) {
	c := newCluster(t, "flex-170")
	c.limit(millicores(1000))
	c.run("victim", whole(1))
	c.AddPod("urgent", all(extended, priority(urgent)))
	c.Settle()
	c.run("replacement", whole(1))
	c.EndVictims()
	// The scheduler would still find the GPU tainted.
	assert.Equal(t, true, c.decide("urgent").KeepGate)
	c.Settle()
	assert.Equal(t, placement{"urgent": "a"}, c.Placement())
}

func TestAHoldKeepsNoPodGatedThatCannotGoThereOrHasWaitedLong(t *testing.T) {
	c := fullOfShares(t, 1)
	c.Update("filler0", func(pod *corev1.Pod) { pod.Spec.TerminationGracePeriodSeconds = new(int64(3600)) })
	c.AddPod("urgent", all(extended, priority(urgent)))
	c.Settle()
	c.run("elsewhere", whole(1), on("z"))
	c.run("anywhere", whole(1))
	assert.Equal(t, []bool{false, true}, []bool{c.isGated("elsewhere"), c.isGated("anywhere")})
	c.Now = c.Now.Add(3 * time.Minute)
	c.Settle()
	assert.Equal(t, false, c.isGated("anywhere"))
	assert.Equal(t, 1, c.holds())
}

func TestNobodyIsEvictedOnceABudgetNoLongerCoversAll(t *testing.T) {
	c := newCluster(t, "flex-170")
	c.run("x", share(100), labelled("db"))
	c.run("y", share(100), labelled("db"))
	c.budget("db", 2)
	c.Nodes["a"].Silent = true
	c.run("urgent", whole(1), priority(urgent))
	assert.Equal(t, 1, c.holds())
	c.Budgets[0].Status.DisruptionsAllowed = 1
	c.Wake(c.Nodes["a"])
	c.Settle()
	assert.Equal(t, 0, c.holds()+len(c.Evicted))
}

func TestQuotaThatADeadNodeHoldsIsNotWaitedFor(t *testing.T) {
	c := newCluster(t, "flex-170", "flex-170:2")
	c.limit(millicores(2000))
	c.run("lost", whole(1), on("a"))
	c.run("filler", whole(1), on("b"))
	c.Nodes["a"].Silent, c.Nodes["a"].Spec.Taints = true, []corev1.Taint{{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoSchedule}}
	c.End("lost")
	c.run("urgent", whole(1), priority(urgent))
	assert.Equal(t, []string{"filler"}, c.victims())
}

func TestNewPodsStayGatedUntilAWinnerWhoseClaimToleratesNoHoldIsBound(t *testing.T) {
	c := newCluster(t, "flex-170")
	c.run("filler", whole(1))
	c.add("urgent", whole(1), priority(urgent))
	c.Claims["urgent-0"].Spec.Devices.Requests[0].Exactly.Tolerations = nil
	c.Settle()
	c.run("replacement", share(500))
	c.EndVictims()
	for range 3 {
		c.Plan()
		assert.Equal(t, true, c.isGated("replacement"))
	}
	c.Settle()
	assert.Equal(t, placement{"urgent": "a"}, c.Placement())
}
