package controller

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
)

// parametersAnnotation names the GpuClaimParameters behind a pod's claim. The template passes it on.
const parametersAnnotation = v1alpha2.GroupName + "/parameters"

const (
	byClaimName  = "claim"
	byParameters = "parameters"
)

// newWaitingPodInformer follows the pods that are not scheduled, and keeps only their claims' names.
func newWaitingPodInformer(client kubernetes.Interface) (cache.TypedSharedIndexInformer[*corev1.Pod], error) {
	informer := coreinformers.NewTypedFilteredPodInformer(client, metav1.NamespaceAll, 0, coreinformers.PodIndexers{byClaimName: claimsNamedBy},
		func(options *metav1.ListOptions) { options.FieldSelector = unscheduled })
	return informer, kube.Trim(informer, func(pod *corev1.Pod) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: kube.Identity(pod), Spec: corev1.PodSpec{ResourceClaims: pod.Spec.ResourceClaims}}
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

// waitsForParameters returns the key of the parameters behind a pod's claim that is still to be allocated.
// The scheduler adds a finalizer before it stores an allocation.
func waitsForParameters(claim *resourceapi.ResourceClaim) ([]string, error) {
	name, owner := claim.Annotations[parametersAnnotation], metav1.GetControllerOfNoCopy(claim)
	if name == "" || owner == nil || owner.Kind != "Pod" || claim.Status.Allocation != nil || len(claim.Finalizers) > 0 {
		return nil, nil
	}
	return []string{cache.NewObjectName(claim.Namespace, name).String()}, nil
}

// isOutdated reports whether a claim was made from an earlier template than the present one.
func (p claimParameters) isOutdated(claim *resourceapi.ResourceClaim) bool {
	template := p.template(claim.Namespace, claim.Annotations[parametersAnnotation])
	return template != nil && generatedFor(api.GpuClaimParametersKind, template) && template.Annotations[hashAnnotation] != claim.Annotations[hashAnnotation]
}

// renewWaitingClaims has pods that wait follow an edit. A claim cannot be changed, but Kubernetes makes
// a pod's claim again if it is deleted.
func (p claimParameters) renewWaitingClaims(ctx context.Context, key cache.ObjectName) error {
	claims, err := p.resources.ResourceClaims().TypedInformer().GetTypedIndexer().ByTypedIndex(byParameters, key.String())
	for _, claim := range claims {
		if !p.isOutdated(claim) {
			continue
		}
		if failure := p.Clients.Core.ResourceV1().ResourceClaims(claim.Namespace).Delete(ctx, claim.Name, exactly(claim)); failure != nil {
			err = errors.Join(err, fmt.Errorf("delete the outdated claim %s: %w", claim.Name, failure))
		}
	}
	return err
}
