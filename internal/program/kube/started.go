package kube

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// RunsSince reports whether a pod has a running container that started no later than the given time.
func RunsSince(pod *corev1.Pod, latest time.Time) bool {
	return slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(status corev1.ContainerStatus) bool {
		return status.State.Running != nil && !status.State.Running.StartedAt.After(latest)
	})
}
