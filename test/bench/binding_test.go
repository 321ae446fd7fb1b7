//go:build bench

package bench

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
)

// podFor makes a template, and returns a pod that uses it.
func (c cluster) podFor(spec resourceapi.ResourceClaimSpec, cpus int64) *corev1.Pod {
	template, err := c.Core.ResourceV1().ResourceClaimTemplates(tenant).Create(c.b.Context(), &resourceapi.ResourceClaimTemplate{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "bench-"}, Spec: resourceapi.ResourceClaimTemplateSpec{Spec: spec},
	}, metav1.CreateOptions{})
	c.must(err)
	pod := podWith(corev1.PodResourceClaim{Name: "gpu", ResourceClaimTemplateName: &template.Name})
	pod.Spec.Containers[0].Resources.Requests = cpusAndMemory(cpus)
	return pod
}

// awaitGate returns once the API server knows that such a pod is for the planner.
func (c cluster) awaitGate(pod *corev1.Pod) {
	c.await("the gate", func() bool {
		admitted, err := c.Core.CoreV1().Pods(tenant).Create(c.b.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err == nil && len(admitted.Spec.SchedulingGates) > 0
	})
}

// bind creates some pods, and returns once each has a node.
func (c cluster) bind(pod *corev1.Pod, count int) {
	changes := c.watchPods()
	defer changes.Stop()
	c.awaitPods(changes, c.createPods(pod, count), func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" })
}

func (c cluster) createPods(pod *corev1.Pod, count int) sets.Set[string] {
	names := make([]string, count)
	c.inParallel(0, count, func(i int) error {
		created, err := c.Core.CoreV1().Pods(tenant).Create(c.b.Context(), pod.DeepCopy(), metav1.CreateOptions{})
		names[i] = created.Name
		return err
	})
	return sets.New(names...)
}

// awaitPods returns the last of some pods to meet a condition.
func (c cluster) awaitPods(changes watch.Interface, waiting sets.Set[string], done func(*corev1.Pod) bool) *corev1.Pod {
	for {
		pod, isPod := (<-changes.ResultChan()).Object.(*corev1.Pod)
		if !isPod {
			c.b.Fatalf("gave up waiting for %d pods", len(waiting))
		}
		if done(pod) && len(waiting.Delete(pod.Name)) == 0 {
			return pod
		}
	}
}

func isUnschedulable(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool { return condition.Reason == corev1.PodReasonUnschedulable })
}

func isReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	})
}
