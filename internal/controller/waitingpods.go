package controller

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
)

const byClaimName = "claim"

// newWaitingPodInformer follows the pods that are not scheduled, and keeps only their claims' names.
func newWaitingPodInformer(client kubernetes.Interface) (cache.TypedSharedIndexInformer[*corev1.Pod], error) {
	informer := coreinformers.NewTypedFilteredPodInformer(client, metav1.NamespaceAll, 0, coreinformers.PodIndexers{byClaimName: claimsNamedBy},
		func(options *metav1.ListOptions) { options.FieldSelector = unscheduled })
	return informer, kube.Trim(informer, func(pod *corev1.Pod) *corev1.Pod {
		return &corev1.Pod{
			ObjectMeta: kube.Identity(pod), Spec: corev1.PodSpec{ResourceClaims: pod.Spec.ResourceClaims},
			Status: corev1.PodStatus{ResourceClaimStatuses: pod.Status.ResourceClaimStatuses},
		}
	})
}

func claimsNamedBy(pod *corev1.Pod) (keys []string, _ error) {
	for _, claim := range pod.Spec.ResourceClaims {
		if claim.ResourceClaimName != nil {
			keys = append(keys, cache.NewObjectName(pod.Namespace, *claim.ResourceClaimName).String())
		}
	}
	return keys, nil
}

// tellWaitingPods passes a refusal on. Kubernetes would tell them only that their claim is missing.
func (p claimParameters) tellWaitingPods(claim metav1.ObjectMeta, refusal error) {
	pods, _ := p.waitingPods.GetTypedIndexer().ByTypedIndex(byClaimName, cache.MetaObjectToName(&claim).String())
	for _, pod := range pods {
		p.events.Eventf(pod, corev1.EventTypeWarning, "FailedResourceClaimCreation", "ResourceClaim %s: %v", claim.Name, refusal)
	}
}
