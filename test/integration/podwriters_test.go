//go:build integration

package integration

import (
	"context"
	"encoding/json"
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
)

// addGatedPod makes a pod with these gates and then ours. It has no claim, and no node takes it.
func (u tenant) addGatedPod(others ...string) *corev1.Pod {
	u.t.Helper()
	object := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: uniqueName("pod"), Labels: map[string]string{"app": "a"}},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{{Name: "main", Image: "none"}}, NodeSelector: map[string]string{"pool": "none"}, AutomountServiceAccountToken: new(false),
		},
	}
	for _, gate := range append(others, names.PlannerGate) {
		object.Spec.SchedulingGates = append(object.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: gate})
	}
	object, err := shared.Core.CoreV1().Pods(u.namespace).Create(u.t.Context(), object, metav1.CreateOptions{})
	assert.NoError(u.t, err)
	return object
}

func TestTheDriverChangesAPodOnlyByLiftingItsGate(t *testing.T) {
	withoutLeader(t)
	u := newTenant(t)
	for name, writer := range map[string]kube.Clients{"the controller": shared.asController(), "a plugin": shared.asPlugin("a")} {
		t.Run(name, func(t *testing.T) {
			object := u.addGatedPod(kueuesGate)
			try := func(metadata, spec string) ([]byte, error) {
				result := patchRequest(t, writer, pod{u, object.Name}.path(), "{metadata: {"+metadata+"}, spec: {"+spec+"}}").
					SetHeader("Accept", "application/json").Param("dryRun", metav1.DryRunAll).Do(t.Context())
				body, _ := result.Raw()
				return body, result.Error()
			}
			const lift = "schedulingGates: [{name: " + kueuesGate + "}], "
			for _, c := range []struct{ metadata, spec string }{
				{"", "schedulingGates: null"}, {"", "schedulingGates: [{name: " + names.PlannerGate + "}]"},
				{"", lift + "nodeSelector: {a: b}"}, {"", lift + "activeDeadlineSeconds: 1"}, {"", lift + "containers: [{name: main, image: other, imagePullPolicy: Always}]"},
				{"finalizers: [example.com/a]", lift}, {"generateName: a", lift},
			} {
				assert.NoError(t, refusedWith("only by removing the scheduling gate", errorOf(try(c.metadata, c.spec))))
			}
			var relabelled corev1.Pod
			body, err := try("labels: {app: null, a: b}, annotations: {a: b}", lift)
			assert.NoError(t, errors.Join(err, json.Unmarshal(body, &relabelled), differs(object.Labels, relabelled.Labels), differs(object.Annotations, relabelled.Annotations)))

			namesake := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: u.namespace, Name: object.Name, UID: types.UID("earlier")}}
			assert.NoError(t, refusedWith("metadata.uid", errorOf(writer.LiftGate(t.Context(), namesake))))
			for gated, want := range map[*corev1.Pod][]string{object: {kueuesGate}, u.addGatedPod(): nil} {
				// A second time does no harm.
				for range 2 {
					lifted, err := writer.LiftGate(t.Context(), &corev1.Pod{ObjectMeta: kube.Identity(gated)})
					assert.NoError(t, err)
					assert.NoError(t, differs(want, gatesOf(lifted)))
				}
			}
		})
	}
}

func TestAGateIsLiftedThoughOtherAdmissionStampsEachUpdate(t *testing.T) {
	withoutLeader(t)
	u := newTenant(t)
	// IfNeeded has it come after ours, as a webhook does.
	manifests := `{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingAdmissionPolicy, metadata: {name: ` + u.namespace + `}, spec: {reinvocationPolicy: IfNeeded,
  matchConstraints: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ` + u.namespace + `}}, resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE]}]},
  mutations: [{patchType: JSONPatch, jsonPatch: {expression: '[JSONPatch{op: "add", path: "/metadata/annotations", value: {"by": request.userInfo.username}}]'}}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingAdmissionPolicyBinding, metadata: {name: ` + u.namespace + `}, spec: {policyName: ` + u.namespace + `}}`
	assert.NoError(t, errorOf(shared.run(t.Context(), "---\n"+manifests, "kubectl", "create", "-f", "-")))
	t.Cleanup(func() {
		assert.NoError(t, errorOf(shared.run(context.WithoutCancel(t.Context()), "---\n"+manifests, "kubectl", "delete", "-f", "-")))
	})
	eventually(t, func() error {
		lifted, err := shared.asController().LiftGate(t.Context(), u.addGatedPod())
		assert.NoError(t, err)
		return errors.Join(differs([]string{}, gatesOf(lifted)), differs(serviceAccount("controller"), lifted.Annotations["by"]))
	})
}

func TestTheControllerWritesOnlyTheStatusOfPodsThatWait(t *testing.T) {
	t.Parallel()
	u := newTenant(t)
	waiting := pod{u, u.addGatedPod(kueuesGate).Name}
	bound := u.addPod(corev1.PodSpec{NodeName: "a"}, corev1.PodResourceClaim{ResourceClaimName: new("missing")})
	try := func(p pod, patch string) error {
		return patchRequest(t, shared.asController(), p.path()+"/status", patch).Param("dryRun", metav1.DryRunAll).Do(t.Context()).Error()
	}
	const condition, refusal = "conditions: [{type: example.com/a, status: 'True'}]", "only the status of a pod that is not scheduled"
	assert.NoError(t, errors.Join(
		try(waiting, "{status: {nominatedNodeName: a, "+condition+"}}"),
		refusedWith(refusal, try(bound, "{status: {"+condition+"}}")),
		refusedWith(refusal, try(waiting, "{status: {phase: Failed}}")),
		refusedWith(refusal, try(waiting, "{metadata: {labels: {a: b}}}")),
	))
}
