//go:build integration

package integration

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
)

// pod has one claim, and can be scheduled on one node only.
type pod struct {
	tenant
	name string
}

func (u tenant) podFromTemplate(n *node, template string) pod {
	u.t.Helper()
	return u.addPod(corev1.PodSpec{NodeSelector: map[string]string{corev1.LabelHostname: n.name}}, corev1.PodResourceClaim{ResourceClaimTemplateName: &template})
}

func (u tenant) podWithClaim(n *node, claim string) pod {
	u.t.Helper()
	return u.addPod(corev1.PodSpec{NodeSelector: map[string]string{corev1.LabelHostname: n.name}}, corev1.PodResourceClaim{ResourceClaimName: &claim})
}

// podAsking is for a pod that has a limit in place of a claim. fields are further ones of its spec.
func (u tenant) podAsking(n *node, limit string, fields ...string) pod {
	u.t.Helper()
	p := pod{u, uniqueName("pod")}
	spec := slices.Concat(fields, []string{"nodeSelector: {kubernetes.io/hostname: " + n.name + "}", "containers:"})
	assert.NoError(u.t, post(shared.Clients, u.podsPath(), strings.Replace(podWithResource(p.name, limit), "containers:", strings.Join(spec, ", "), 1)).Do(u.t.Context()).Error())
	return p
}

func (u tenant) addPod(spec corev1.PodSpec, claim corev1.PodResourceClaim) pod {
	u.t.Helper()
	p := pod{u, uniqueName("pod")}
	claim.Name = "gpu"
	spec.ResourceClaims, spec.Containers = []corev1.PodResourceClaim{claim}, []corev1.Container{{Name: "main", Image: "none"}}
	assert.NoError(u.t, errorOf(shared.Core.CoreV1().Pods(u.namespace).Create(u.t.Context(),
		&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: p.name}, Spec: spec}, metav1.CreateOptions{})))
	return p
}

func (p pod) await(check func(*corev1.Pod) error) (object *corev1.Pod) {
	p.t.Helper()
	eventually(p.t, func() (err error) {
		if object, err = shared.Core.CoreV1().Pods(p.namespace).Get(p.t.Context(), p.name, metav1.GetOptions{}); err != nil {
			return err
		}
		return check(object)
	})
	return object
}

func (p pod) object() *corev1.Pod {
	p.t.Helper()
	return p.await(func(*corev1.Pod) error { return nil })
}

func (p pod) path() string { return p.podsPath() + "/" + p.name }

// scheduled waits for the scheduler, and returns the allocated claim.
func (p pod) scheduled() *resourceapi.ResourceClaim {
	p.t.Helper()
	object := p.await(func(object *corev1.Pod) error {
		return unless(object.Spec.NodeName != "", "%s is not scheduled: %v", p.name, object.Status.Conditions)
	})
	name := object.Spec.ResourceClaims[0].ResourceClaimName
	if name == nil {
		name = object.Status.ResourceClaimStatuses[0].ResourceClaimName
	}
	claim, err := p.claim(*name)
	assert.NoError(p.t, err)
	return claim
}

// pending waits until the scheduler has found no devices for the pod.
func (p pod) pending() pod {
	p.t.Helper()
	p.await(func(object *corev1.Pod) error {
		return unless(object.Spec.NodeName == "" && slices.ContainsFunc(object.Status.Conditions, func(condition corev1.PodCondition) bool {
			return condition.Reason == corev1.PodReasonUnschedulable && strings.Contains(condition.Message, "cannot allocate all claims")
		}), "%s is on node %q with %v, want it pending", p.name, object.Spec.NodeName, object.Status.Conditions)
	})
	return p
}

// protect has a PodDisruptionBudget keep the pod from being evicted, and returns the budget's path.
func (p pod) protect() string {
	p.t.Helper()
	mergePatch(p.t, p.path()+"/status", "{status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}}")
	budgets := "/apis/policy/v1/namespaces/" + p.namespace + "/poddisruptionbudgets"
	assert.NoError(p.t, post(shared.Clients, budgets, "{metadata: {name: all}, spec: {selector: {}, minAvailable: 2}}").Do(p.t.Context()).Error())
	return budgets + "/all"
}

func (p pod) remove() {
	p.t.Helper()
	assert.NoError(p.t, shared.Core.CoreV1().Pods(p.namespace).Delete(p.t.Context(), p.name, *metav1.NewDeleteOptions(0)))
}
