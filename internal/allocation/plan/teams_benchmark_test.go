package plan_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/plan/plantest"
)

// largeFleet has 1,000 nodes of four GPUs with two shares on each, of 20 teams, and some pods that fit nowhere.
func largeFleet(b *testing.B, each uint64, waiting int, claim func(int) parameters) cluster {
	c := cluster{plantest.New(b)}
	c.AddNode("n0", "flex-170:4", 64)
	for i := range 8 {
		c.run(fmt.Sprint("p", i), parameters{Millicores: each, Memory: 6000})
	}
	for n := 1; n < 1000; n++ {
		node := fmt.Sprint("n", n)
		c.AddNode(node, "flex-170:4", 64)
		for i := range 8 {
			from := fmt.Sprint("p", i)
			name, team := node+from, fmt.Sprint("t", (n+i)%20)
			pod, own := c.Pods[from].DeepCopy(), c.Claims[from+"-0"].DeepCopy()
			pod.Name, pod.UID, pod.Namespace, pod.Spec.NodeName = name, types.UID(name), team, node
			pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", UID: types.UID(team), Controller: new(true)}}
			own.Name, own.UID, own.Namespace, own.OwnerReferences[0].UID = name+"-0", types.UID(name+"-0"), team, pod.UID
			pod.Spec.ResourceClaims[0].ResourceClaimName = &own.Name
			own.Status.ReservedFor[0].Name, own.Status.ReservedFor[0].UID = name, pod.UID
			own.Status.Allocation.Devices.Results[0].Pool = node
			c.Pods[name], c.Claims[own.Name] = pod, own
			c.Update(name, func(*corev1.Pod) {})
		}
	}
	c.Observe()
	for i := range waiting {
		c.add(fmt.Sprint("w", i), claim(i), in(fmt.Sprint("t", i%20)), ungated, func(pod *corev1.Pod) {
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable}}
		})
	}
	return c
}

// BenchmarkPassOnAFullFleet times the first pass over 5,000 waiting pods of 100 kinds.
func BenchmarkPassOnAFullFleet(b *testing.B) {
	c := largeFleet(b, 500, 5000, func(i int) parameters {
		return []parameters{whole(1), whole(2), share(250), share(500), vf(2048)}[i/20%5]
	})
	for _, mode := range []string{"all borrow", "one lends", "compacts"} {
		b.Run(mode, func(b *testing.B) {
			c.Quotas, c.Compacts = nil, mode == "compacts"
			for i := 0; i < 20 && !c.Compacts; i++ {
				c.guarantee(fmt.Sprint("t", i), millicores(100_000))
			}
			if mode == "one lends" {
				c.Quotas[0].Spec.Guaranteed = millicores(2_000_000)
			}
			for b.Loop() {
				c.Now = c.Now.Add(time.Minute)
				c.Planner.Plan(b.Context(), c.Observe())
			}
		})
	}
}

func BenchmarkCompact(b *testing.B) {
	c := largeFleet(b, 100, 100, func(int) parameters { return whole(1) })
	// Every other share ends.
	for name, pod := range c.Pods {
		if pod.Spec.NodeName != "" && strings.ContainsAny(name[len(name)-1:], "1357") {
			c.End(name)
		}
	}
	for b.Loop() {
		b.StopTimer()
		c.Restart()
		snapshot := c.Observe()
		b.StartTimer()
		b.ReportMetric(float64(len(c.Planner.Compact(b.Context(), snapshot))), "steps")
	}
}
