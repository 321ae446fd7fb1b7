package kube

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
)

// IsGated reports whether a pod has the planner's gate.
func IsGated(pod *corev1.Pod) bool {
	return slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: names.PlannerGate})
}

// LiftGate removes the planner's gate, and no other. Of the pod it needs only the namespace, name and UID.
// If another pod has taken the name, the error is Invalid.
func (c Clients) LiftGate(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":{"schedulingGates":[{"$patch":"delete","name":%q}]}}`, pod.UID, names.PlannerGate)
	lifted, err := c.Core.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
	if err != nil {
		return nil, fmt.Errorf("lift the gate of pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	return lifted, nil
}
