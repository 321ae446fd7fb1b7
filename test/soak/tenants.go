package main

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const quotaName = "team"

func priorities() []int32 { return []int32{0, 100, 1000} }

func priorityClass(priority int32) string { return fmt.Sprint("soak-", priority) }

// hardQuota has room for the largest order, and for less than the namespace's pods in flight.
func hardQuota() v1alpha2.GpuAmounts {
	return v1alpha2.GpuAmounts{Memory: new(resource.MustParse("48Gi")), Millicores: new(int64(2000)), VFs: new(int64(4)), GPUs: new(int64(4))}
}

// createTenants creates the namespaces, the quota and the priorities.
func (c *cluster) createTenants(ctx context.Context) error {
	for _, name := range []string{freeNamespace, quotaNamespace} {
		meta := metav1.ObjectMeta{Name: name, Labels: map[string]string{resourceapi.DRAAdminNamespaceLabelKey: "true"}}
		if _, err := c.core.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: meta}, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	for _, priority := range priorities() {
		class := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: priorityClass(priority)}, Value: priority}
		if _, err := c.core.SchedulingV1().PriorityClasses().Create(ctx, class, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	quota := &v1alpha2.GpuQuota{ObjectMeta: metav1.ObjectMeta{Name: quotaName}, Spec: v1alpha2.GpuQuotaSpec{Hard: hardQuota()}}
	_, err := c.gpu.GpuV1alpha2().GpuQuotas(quotaNamespace).Create(ctx, quota, metav1.CreateOptions{})
	return err
}

// removeClaims keeps the namespace of the quota, whose status must then count nothing.
func (c *cluster) removeClaims(ctx context.Context) error {
	return errors.Join(
		c.core.CoreV1().Namespaces().Delete(ctx, freeNamespace, metav1.DeleteOptions{}),
		c.gpu.GpuV1alpha2().GpuClaimParameters(quotaNamespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}),
		c.core.ResourceV1().ResourceClaims(quotaNamespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
}
