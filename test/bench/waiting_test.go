//go:build bench

package bench

import (
	"errors"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const (
	waitingPods, waitingNodes = 5000, 10
	quietTime                 = 30 * time.Second
	// idleCPU is a hundredth of a core, in milliseconds a second.
	idleCPU = 10
)

// allWrites leaves out leases and GPU-hours, which go by the clock, and the reviews that store nothing.
func (p plane) allWrites() float64 {
	return p.sumOf("/metrics", `apiserver_request_total\{.*resource="(?:pods|events|gpu(?:allocation|cla|gate|quota)\w+|resource\w+|device\w+)".*verb="(?:POST|PUT|PATCH|APPLY|DELETE)".*\}`)
}

// BenchmarkWaiting has shares on all GPUs. Half of the pods then fit no node, and half are over their quota.
func BenchmarkWaiting(b *testing.B) {
	const limited = "limited"
	p, node := startPlane(b), usualNode(b).withShares(claimsPerNode)
	p.addNodes(0, waitingNodes, node)
	p.must(errorOf(p.Core.CoreV1().Namespaces().Create(b.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: limited}}, metav1.CreateOptions{})))
	p.must(errorOf(p.GPU.GpuV1alpha2().GpuQuotas(limited).Create(b.Context(), &v1alpha2.GpuQuota{
		ObjectMeta: metav1.ObjectMeta{Name: "quota"}, Spec: v1alpha2.GpuQuotaSpec{Hard: v1alpha2.GpuAmounts{Millicores: new(int64(0))}},
	}, metav1.CreateOptions{})))
	whole := compiled(b, node.Node, v1alpha2.GpuClaimParametersSpec{})
	p.inParallel(0, waitingPods, func(i int) error {
		pod, claim := pendingPod(tenant, whole)
		if i%2 == 0 {
			pod, claim = pendingPod(limited, node.share)
		}
		pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: names.PlannerGate}}
		return errors.Join(p.store("pods", pod), p.store("resourceclaims", claim))
	})
	p.startScheduling()
	controller := p.startController()
	p.await("the pods to be turned down", func() bool {
		controller.awaitRest()
		pods, err := p.Core.CoreV1().Pods(tenant).List(b.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName="})
		return err == nil && !slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool { return !isUnschedulable(&pod) }) &&
			controller.metric("intel_gpu_dra_pods_over_quota") == waitingPods/2
	})
	// Events are written late.
	writes := p.allWrites()
	p.await("the last Event", func() bool {
		<-time.After(2 * time.Second)
		before := writes
		writes = p.allWrites()
		return writes == before
	})

	cpu := controller.cpu()
	<-time.After(quietTime)
	report("Controller CPU with 5,000 waiting pods, against 1% of a core", "ms/s", milliseconds(controller.cpu()-cpu)/quietTime.Seconds(), idleCPU, atMost(1))
	report("  API writes so far, after and before that time", "", p.allWrites(), writes, atMost(1))
}
