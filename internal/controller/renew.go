package controller

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
)

// parametersAnnotation names the GpuClaimParameters behind a pod's claim. The template passes it on.
const parametersAnnotation = v1alpha2.GroupName + "/parameters"

const (
	byParameters = "parameters"
	// lookupLifetime is how long a prompted lookup is remembered. To prompt another does no harm.
	lookupLifetime = 10 * time.Minute
)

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
	return template != nil && generatedFor(api.GpuClaimParametersKind, template) && template.Spec.Annotations[hashAnnotation] != claim.Annotations[hashAnnotation]
}

// renewWaitingClaims has pods that wait follow an edit. A claim cannot be changed, but Kubernetes makes
// a pod's claim again if it is deleted.
func (p claimParameters) renewWaitingClaims(ctx context.Context, key cache.ObjectName) error {
	claims, err := p.resources.ResourceClaims().TypedInformer().GetTypedIndexer().ByTypedIndex(byParameters, key.String())
	for _, claim := range claims {
		if p.isOutdated(claim) {
			err = cmp.Or(p.renew(ctx, claim), err)
		}
	}
	return err
}

// renew takes two steps. Kubernetes' controller believes for an hour that a claim which it has made exists,
// unless it has since looked that claim up. It does so if the pod's status lacks the claim, and then puts it back.
func (p claimParameters) renew(ctx context.Context, claim *resourceapi.ResourceClaim) error {
	owner := metav1.GetControllerOfNoCopy(claim)
	pod, _ := corelisters.NewPodLister(p.waitingPods.GetIndexer()).Pods(claim.Namespace).Get(owner.Name)
	entry := claim.Annotations[resourceapi.PodResourceClaimAnnotation]
	// A copy of the template has our annotations too, and would only give the same claim again.
	if pod == nil || pod.UID != owner.UID || !slices.ContainsFunc(pod.Spec.ResourceClaims, func(c corev1.PodResourceClaim) bool {
		return c.Name == entry && ptr.Deref(c.ResourceClaimTemplateName, "") == claim.Annotations[parametersAnnotation]
	}) {
		return nil
	}
	statuses := pod.Status.ResourceClaimStatuses
	at := slices.IndexFunc(statuses, func(status corev1.PodResourceClaimStatus) bool { return status.Name == entry })
	switch promptedAt, prompted := p.lookups.Get(claim.UID); {
	case at < 0 || promptedAt == pod.ResourceVersion:
		return errStale
	case !prompted:
		patch := kube.Patch{}.Set("/status/resourceClaimStatuses", slices.Delete(slices.Clone(statuses), at, at+1)).IfVersion(pod.ResourceVersion)
		if _, err := p.Clients.Core.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.JSONPatchType, patch.Bytes(), metav1.PatchOptions{}, "status"); err != nil {
			return fmt.Errorf("have the claim of pod %s looked up: %w", pod.Name, err)
		}
		p.lookups.Set(claim.UID, pod.ResourceVersion, lookupLifetime)
		return errStale
	}
	if err := p.Clients.Core.ResourceV1().ResourceClaims(claim.Namespace).Delete(ctx, claim.Name, exactly(claim)); err != nil {
		return fmt.Errorf("delete the outdated claim %s: %w", claim.Name, err)
	}
	p.events.Eventf(pod, corev1.EventTypeNormal, "ClaimRenewed", "Its claim is made again, because GpuClaimParameters %s now compile differently", claim.Annotations[parametersAnnotation])
	return nil
}
