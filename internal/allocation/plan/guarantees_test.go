package plan_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/plan/plantest"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func (c cluster) guarantee(namespace string, amounts v1alpha2.GpuAmounts) *v1alpha2.GpuQuota {
	object := &v1alpha2.GpuQuota{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "team"}, Spec: v1alpha2.GpuQuotaSpec{Guaranteed: amounts}}
	c.Quotas = append(c.Quotas, object)
	return object
}

func gpus(count int64) v1alpha2.GpuAmounts { return v1alpha2.GpuAmounts{GPUs: &count} }

func TestWhoGivesRoomBack(t *testing.T) {
	type pod struct {
		name   string
		claim  parameters
		option option
	}
	type guarantees = map[string]v1alpha2.GpuAmounts
	const own = plantest.Namespace
	quarters := func(namespace string, count int) (pods []pod) {
		for i := range count {
			pods = append(pods, pod{fmt.Sprint(namespace, i), share(250), in(namespace)})
		}
		return pods
	}
	for name, tc := range map[string]struct {
		nodes      []string
		guarantees guarantees
		running    []pod
		waiting    pod
		want       []string
	}{
		"a borrower of any priority": {
			[]string{"flex-170"}, guarantees{own: millicores(1000)}, []pod{{"x", whole(1), all(in("b"), priority(urgent))}}, pod{claim: vf(1024)}, []string{"x"},
		},
		"a tiny share that keeps a GPU in the wrong mode": {
			[]string{"flex-170:2"}, guarantees{own: gpus(1), "b": millicores(1000)}, []pod{{"x", whole(1), in("b")}, {"y", share(1), all(in("b"), priority(-1))}}, pod{claim: whole(1)}, []string{"y"},
		},
		"the namespace that is furthest over, before the lowest priority": {
			[]string{"flex-170:2", "flex-170:2"}, guarantees{own: gpus(1), "b": gpus(1)},
			[]pod{{"x", whole(1), all(in("b"), priority(5))}, {"y", whole(1), all(in("b"), priority(4))}, {"z", whole(1), all(in("b"), priority(6))}, {"c", whole(1), in("c")}},
			pod{claim: whole(1)}, []string{"y"},
		},
		"of each namespace only what it has borrowed": {
			[]string{"flex-170:4"}, guarantees{own: gpus(2), "b": gpus(1), "c": gpus(1)},
			[]pod{{"b1", whole(1), in("b")}, {"b2", whole(1), in("b")}, {"c1", whole(1), in("c")}, {"c2", whole(1), in("c")}}, pod{claim: whole(2)}, []string{"b2", "c2"},
		},
		"a GPU's worth of shares": {
			[]string{"flex-170:2"}, guarantees{own: millicores(1000), "b": millicores(1000)}, quarters("b", 8), pod{claim: whole(1)}, []string{"b4", "b5", "b6", "b7"},
		},
		"a pod that is larger than its guarantee": {
			[]string{"flex-170:2"}, guarantees{own: gpus(1), "b": gpus(1)}, []pod{{"x", whole(2), in("b")}}, pod{claim: whole(1)}, []string{"x"},
		},
		"a borrower, before a pod of its own": {
			[]string{"flex-170:2"}, guarantees{own: gpus(2)}, []pod{{"x", whole(1), all(in("b"), priority(5))}, {"y", whole(1), priority(-1)}}, pod{claim: whole(1)}, []string{"x"},
		},
		"a whole GPU that a guarantee of VFs does not cover": {
			[]string{"flex-170"}, guarantees{own: gpus(1), "b": {VFs: new(int64(4))}}, []pod{{"x", whole(1), in("b")}}, pod{claim: whole(1)}, []string{"x"},
		},
		"by priority, only what is borrowed": {
			[]string{"flex-170:2"}, guarantees{"b": gpus(1)}, []pod{{"x", whole(1), all(in("c"), priority(5))}, {"y", whole(1), in("b")}}, pod{claim: whole(1), option: priority(urgent)}, []string{"x"},
		},
		"nobody who is within their guarantee": {
			[]string{"flex-170"}, guarantees{own: gpus(1), "b": gpus(1)}, []pod{{"x", whole(1), in("b")}}, pod{claim: whole(1), option: priority(urgent)}, nil,
		},
		"nobody, if a victim could take the room back": {
			[]string{"flex-170:2"}, guarantees{own: millicores(1000), "b": millicores(1250)}, quarters("b", 8), pod{claim: whole(1)}, nil,
		},
		"nobody for a pod that would borrow": {
			[]string{"flex-170:2"}, guarantees{own: millicores(1500)}, []pod{{"x", whole(1), nil}, {"y", whole(1), in("b")}}, pod{claim: whole(1)}, nil,
		},
		"nobody for a GPU that is larger than the guarantee": {
			[]string{"arc-pro-b60", "flex-170"}, guarantees{own: memory("16Gi"), "b": gpus(1)}, []pod{{"x", whole(1), all(in("c"), on("a"))}, {"y", whole(1), in("b")}}, pod{claim: whole(1)}, nil,
		},
		"nobody for a whole GPU under a guarantee of VFs": {
			[]string{"flex-170"}, guarantees{own: {VFs: new(int64(4))}}, []pod{{"x", whole(1), in("b")}}, pod{claim: whole(1)}, nil,
		},
		"nobody while there is no guarantee": {
			[]string{"flex-170"}, guarantees{own: {}}, []pod{{"x", whole(1), in("b")}}, pod{claim: whole(1)}, nil,
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, tc.nodes...)
			for namespace, amounts := range tc.guarantees {
				c.guarantee(namespace, amounts)
			}
			for _, p := range tc.running {
				c.AddPod(p.name, p.option, p.claim)
				c.Settle()
			}
			assert.Equal(t, len(tc.running), len(c.Placement()))
			c.AddPod("waiting", tc.waiting.option, tc.waiting.claim)
			c.Settle()
			c.finish()
			assert.Equal(t, tc.want, c.victims())
			assert.Equal(t, tc.want != nil, c.Placement()["waiting"] != "")
			assert.Equal(t, 0, c.holds())
		})
	}
}

func TestSpareRoomIsSharedBetweenBorrowers(t *testing.T) {
	c := newCluster(t, "flex-170:4", "flex-170:4")
	c.guarantee("a", gpus(2))
	c.guarantee("b", gpus(1))
	c.guarantee("c", v1alpha2.GpuAmounts{})
	for _, namespace := range []string{"c", "b", "a"} {
		for i := range 8 {
			c.add(fmt.Sprint(namespace, i), whole(1), in(namespace))
		}
	}
	c.Settle()
	// Of the five that are spare, each has at least one and at most two.
	assert.Equal(t, []string{"a0", "a1", "a2", "b0", "b1", "b2", "c0", "c1"}, slices.Sorted(maps.Keys(c.Placement())))
	assert.Equal(t, 0, len(c.Evicted))
	assert.Equal(t, gpus(1), c.Quotas[0].Status.Borrowed)
	assert.Equal(t, int64(2000), *c.Quotas[2].Status.Borrowed.Millicores)

	c.End("a0")
	c.Settle()
	assert.Equal(t, true, c.Placement()["a3"] != "")
}

func TestPodsWithinTheirGuaranteeDoNotWaitForEachOthersVictims(t *testing.T) {
	c := newCluster(t, "flex-170:2")
	c.guarantee(plantest.Namespace, millicores(1000))
	for i := range 4 {
		c.run(fmt.Sprint("b", i), share(500), in("b"))
	}
	c.add("x", share(500))
	c.run("y", share(500))
	assert.Equal(t, 2, len(c.Evicted))
	assert.Equal(t, v1alpha2.VictimReclaimed, c.Reasons[c.Evicted[0]])
}

func TestNothingIsTakenBackOnceTheGroundsHaveGone(t *testing.T) {
	for name, change := range map[string]func(cluster){
		"the winner's guarantee is lowered": func(c cluster) { c.Quotas[0].Spec.Guaranteed = millicores(999) },
		"the victim gets a guarantee":       func(c cluster) { c.guarantee("b", gpus(1)) },
		"the last guarantee is deleted":     func(c cluster) { c.Quotas = nil },
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, "flex-170")
			c.guarantee(plantest.Namespace, gpus(1))
			c.run("x", whole(1), in("b"))
			c.Nodes["a"].Silent = true
			c.run("waiting", whole(1))
			assert.Equal(t, 1, c.holds())
			change(c)
			c.Wake(c.Nodes["a"])
			c.Settle()
			assert.Equal(t, 0, len(c.Evicted)+c.holds())
		})
	}
}

func TestGuaranteesThatTheHealthyFleetCannotMeet(t *testing.T) {
	c := newCluster(t, "flex-170:2", "flex-170:2")
	a, b, none := c.guarantee("a", gpus(3)), c.guarantee("b", millicores(1000)), c.guarantee("c", v1alpha2.GpuAmounts{})
	said := func() string {
		c.Settle()
		assert.Equal(t, a.Status.Conditions, b.Status.Conditions)
		assert.Equal(t, 0, len(none.Status.Conditions))
		return fmt.Sprint(a.Status.Conditions[0].Status, ": ", a.Status.Conditions[0].Message)
	}
	const over = "False: The guarantees of all namespaces add up to more than the healthy GPUs have: "
	assert.Equal(t, "True: The healthy GPUs can meet the guarantees of all namespaces", said())
	b.Spec.Guaranteed = millicores(2000)
	assert.Equal(t, over+"125% of them", said())
	c.UpdateNode("b", func(n *plantest.Node) { n.Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeUnreachable}} })
	assert.Equal(t, over+"gpus 3 of 2", said())
}

func TestAWinnerIsAdmittedBeforeItsRoomIsFreeUnlessItsQuotaIsFull(t *testing.T) {
	c := newCluster(t, "flex-170")
	object := c.guarantee(plantest.Namespace, millicores(1000))
	object.Spec.Hard = millicores(1000)
	c.run("borrower", whole(1), in("b"))
	c.add("x", share(500))
	c.run("y", share(500))
	assert.Equal(t, []types.UID{"x", "y"}, object.Status.AdmittedPods)
	c.finish()
	c.run("urgent", share(500), priority(urgent))
	assert.Equal(t, []string{"borrower", "y"}, c.Evicted)
	assert.Equal(t, 0, len(object.Status.AdmittedPods))
}

func TestANamespaceWithNoQuotaHasItsTurnToo(t *testing.T) {
	c := newCluster(t, "flex-170:4")
	owner := c.guarantee("owner", gpus(4))
	c.run("all", whole(4), in("owner"))
	for _, namespace := range []string{"a", "b"} {
		// Alone it competes with nobody.
		assert.Equal(t, 1, len(c.Quotas))
		for i := range 4 {
			c.run(fmt.Sprint(namespace, i), whole(1), in(namespace))
		}
	}
	c.End("all")
	c.Schedule()
	c.Settle()
	assert.Equal(t, []string{"a0", "a1", "b0", "b1"}, slices.Sorted(maps.Keys(c.Placement())))

	c.Quotas[2].Spec.Hard = gpus(3)
	owner.Spec.Guaranteed = v1alpha2.GpuAmounts{}
	c.Settle()
	assert.Equal(t, []string{"owner", "b"}, []string{c.Quotas[0].Namespace, c.Quotas[1].Namespace})
	assert.Equal(t, 2, len(c.Quotas))
}

func TestAGuaranteeOfOneAmountDoesNotCoverTheFleet(t *testing.T) {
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

func TestAShareOfMemoryAloneIsWithinAGuaranteeOfMillicores(t *testing.T) {
	c := newCluster(t, "flex-170")
	c.guarantee("a", millicores(1000))
	c.run("borrower", whole(1), in("b"))
	c.run("a0", parameters{Memory: 2048}, in("a"))
	c.finish()
	c.expect(t, c.Placement()["a0"] != "", "it waits")
}

func TestAPodOnADeadNodeUsesUpNoGuarantee(t *testing.T) {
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

func TestGuaranteesOfVFsAndGPUsAddUp(t *testing.T) {
	c := newCluster(t, "flex-170")
	a := c.guarantee("a", gpus(1))
	c.guarantee("b", v1alpha2.GpuAmounts{VFs: new(int64(4))})
	c.Settle()
	assert.Equal(t, metav1.ConditionFalse, a.Status.Conditions[0].Status)
}

func TestAHoldLeavesGuaranteesFit(t *testing.T) {
	c := newCluster(t, "flex-170")
	a := c.guarantee("a", gpus(1))
	c.run("borrower", whole(1), in("b"))
	c.run("owner", whole(1), in("a"))
	assert.Equal(t, metav1.ConditionTrue, a.Status.Conditions[0].Status)
}

func TestAWinnerIsNotAdmittedEarlyIfItCouldGetAGPUBeyondItsQuota(t *testing.T) {
	c := newCluster(t, "flex-170", "arc-pro-b60")
	object := c.limit(memory("16Gi"))
	c.run("x", whole(1), in("b"))
	c.run("y", whole(1), in("b"))
	c.run("urgent", whole(1), priority(urgent))
	assert.Equal(t, 1, len(c.Evicted))
	assert.Equal(t, 0, len(object.Status.AdmittedPods))
}
