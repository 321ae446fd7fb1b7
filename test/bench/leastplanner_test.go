//go:build bench

package bench

import (
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
)

// gateSome gates the pods with a label, and returns such a pod.
func (p plane) gateSome(pod *corev1.Pod) *corev1.Pod {
	ctx, admission, least := p.b.Context(), p.Core.AdmissionregistrationV1(), metav1.ObjectMeta{Name: "least"}
	pod = pod.DeepCopy()
	pod.Labels = map[string]string{"least": "true"}
	p.must(errorOf(admission.MutatingAdmissionPolicies().Create(ctx, &admissionv1.MutatingAdmissionPolicy{ObjectMeta: least, Spec: admissionv1.MutatingAdmissionPolicySpec{
		ReinvocationPolicy: admissionv1.NeverReinvocationPolicy,
		MatchConstraints: &admissionv1.MatchResources{
			ObjectSelector: &metav1.LabelSelector{MatchLabels: pod.Labels},
			ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: admissionv1.RuleWithOperations{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
			}}},
		},
		Mutations: []admissionv1.Mutation{{PatchType: admissionv1.PatchTypeJSONPatch, JSONPatch: &admissionv1.JSONPatch{
			Expression: `[JSONPatch{op: "add", path: "/spec/schedulingGates", value: [{"name": "example.com/least"}]}]`,
		}}},
	}}, metav1.CreateOptions{})))
	p.must(errorOf(admission.MutatingAdmissionPolicyBindings().Create(ctx, &admissionv1.MutatingAdmissionPolicyBinding{
		ObjectMeta: least, Spec: admissionv1.MutatingAdmissionPolicyBindingSpec{PolicyName: least.Name},
	}, metav1.CreateOptions{})))
	p.awaitGate(pod)
	return pod
}

// startLeastPlanner has none of the driver's code or policies, and does the least that steers a stock scheduler: it
// has admission add a gate, nominates the nodes in turn, and lifts the gate. It returns the pod that it is for.
func (p plane) startLeastPlanner(pod *corev1.Pod) *corev1.Pod {
	ctx, pods, changes := p.b.Context(), p.Core.CoreV1().Pods(tenant), p.watchPodsFor(time.Hour)
	steer := func(name, node string) error {
		nomination := fmt.Appendf(nil, `{"status":{"nominatedNodeName":%q}}`, node)
		if _, err := pods.Patch(ctx, name, types.StrategicMergePatchType, nomination, metav1.PatchOptions{}, "status"); err != nil {
			return err
		}
		return errorOf(pods.Patch(ctx, name, types.StrategicMergePatchType, []byte(`{"spec":{"schedulingGates":null}}`), metav1.PatchOptions{}))
	}
	var reader sync.WaitGroup
	var writers errgroup.Group
	writers.SetLimit(16)
	reader.Go(func() {
		seen := sets.New[types.UID]()
		for change := range changes.ResultChan() {
			pod, isPod := change.Object.(*corev1.Pod)
			if isPod && change.Type == watch.Modified && len(pod.Spec.SchedulingGates) > 0 && len(pod.Status.ResourceClaimStatuses) > 0 && !seen.Has(pod.UID) {
				node := nodeName(seen.Insert(pod.UID).Len() % schedulingNodes)
				writers.Go(func() error { return steer(pod.Name, node) })
			}
		}
	})
	p.b.Cleanup(func() {
		changes.Stop()
		reader.Wait()
		p.must(writers.Wait())
	})
	return p.gateSome(pod)
}
