//go:build bench

package bench

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// measureReclaim starts a pod within its guarantee, while borrowers have all other GPUs and more of them wait.
func (c cluster) measureReclaim(whole *corev1.Pod) {
	const borrower, gpus, backlog, allowedMilliseconds = "borrower", 8, 40, 5000
	ctx := c.b.Context()
	c.must(errorOf(c.Core.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: borrower}}, metav1.CreateOptions{})))
	for namespace, guaranteed := range map[string]int64{tenant: gpus, borrower: 0} {
		c.must(errorOf(c.GPU.GpuV1alpha2().GpuQuotas(namespace).Create(ctx, &v1alpha2.GpuQuota{
			ObjectMeta: metav1.ObjectMeta{Name: "team"}, Spec: v1alpha2.GpuQuotaSpec{Guaranteed: v1alpha2.GpuAmounts{GPUs: &guaranteed}},
		}, metav1.CreateOptions{})))
	}
	template := &resourceapi.ResourceClaimTemplate{ObjectMeta: metav1.ObjectMeta{Name: "whole"}, Spec: resourceapi.ResourceClaimTemplateSpec{Spec: asking(names.ClassWhole)}}
	c.must(errorOf(c.Core.ResourceV1().ResourceClaimTemplates(borrower).Create(ctx, template, metav1.CreateOptions{})))
	for range backlog {
		// The namespace may not have its service account yet.
		c.await("a borrower", func() bool {
			return errorOf(c.Core.CoreV1().Pods(borrower).Create(ctx, podWith(corev1.PodResourceClaim{Name: "gpu", ResourceClaimTemplateName: &template.Name}), metav1.CreateOptions{})) == nil
		})
	}
	var reclaims starts
	for round := range startRounds {
		c.awaitState(localNode, "all GPUs to be taken", func(state v1alpha2.GpuAllocationStateSpec) bool {
			taken := 0
			for uid, devices := range state.PreparedClaims {
				taken += min(len(devices), len(state.AllocatedClaims[uid].Gpus))
			}
			return taken == gpus
		})
		awaitPhase(round)
		c.timeStart(whole, 1, &reclaims)
	}
	report("A guaranteed pod to Ready, slowest beside borrowers that stop at once", "ms", milliseconds(slices.Max(reclaims.ready)), allowedMilliseconds, atMost(1))
}
