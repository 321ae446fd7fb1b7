package plan_test

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/plan/plantest"
)

// reviewFleet has 1,000 nodes of four GPUs with two shares on each, of 20 teams, and some pods that fit nowhere.
func reviewFleet(b *testing.B, each uint64, waiting int, claim func(int) parameters) cluster {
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

func cpuSeconds() float64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano()).Seconds()
}

func BenchmarkReviewPass(b *testing.B) {
	c := reviewFleet(b, 500, 5000, func(i int) parameters {
		return []parameters{whole(1), whole(2), share(250), share(500), vf(2048)}[i/20%5]
	})
	teams := func(amount int64) {
		for i := range 20 {
			c.guarantee(fmt.Sprint("t", i), millicores(amount))
		}
	}
	for _, mode := range []string{"plain", "plain again", "all borrow", "one lends", "two idle", "compacts"} {
		c.Quotas, c.Compacts = nil, mode == "compacts"
		switch {
		case mode == "all borrow":
			teams(100_000)
		case mode == "one lends":
			teams(100_000)
			c.Quotas[0].Spec.Guaranteed = millicores(2_000_000)
		case strings.HasSuffix(mode, "idle"):
			c.allowIdling(plantest.Namespace)
			c.idle("p0", time.Hour)
			c.idle("p1", time.Hour)
			c.idle("p2", time.Hour)
			c.idle("p3", time.Hour)
		}
		snapshot := c.Observe()
		ctx, cancel := context.WithTimeout(b.Context(), 20*time.Second)
		start, cpu := time.Now(), cpuSeconds()
		result := c.Planner.Plan(ctx, snapshot)
		cancel()
		fmt.Printf("%-12s cpu %.2fs wall %.1fs decided %d holds %d\n", mode, cpuSeconds()-cpu, time.Since(start).Seconds(), len(result.Pods), len(result.Holds))
	}
}

func BenchmarkReviewCompact(b *testing.B) {
	for _, waiting := range []int{0, 100} {
		c := reviewFleet(b, 100, waiting, func(int) parameters { return whole(1) })
		// Every other share ends.
		for name, pod := range c.Pods {
			if pod.Spec.NodeName != "" && strings.ContainsAny(name[len(name)-1:], "1357") {
				c.End(name)
			}
		}
		snapshot := c.Observe()
		ctx, cancel := context.WithTimeout(b.Context(), 40*time.Second)
		start, cpu := time.Now(), cpuSeconds()
		steps := c.Planner.Compact(ctx, snapshot)
		fmt.Printf("%d wait: cpu %.2fs wall %.1fs steps %d %v\n", waiting, cpuSeconds()-cpu, time.Since(start).Seconds(), len(steps), ctx.Err())
		cancel()
	}
}
