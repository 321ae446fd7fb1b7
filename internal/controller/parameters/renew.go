package parameters

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/intelgpudra/intel-gpu-dra/internal/controller/generate"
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
func (r *Reconciler) isOutdated(claim *resourceapi.ResourceClaim) bool {
	template := r.template(claim.Namespace, claim.Annotations[parametersAnnotation])
	return template != nil && generate.IsFor(api.GpuClaimParametersKind, template) && template.Spec.Annotations[hashAnnotation] != claim.Annotations[hashAnnotation]
}

// renewWaitingClaims has pods that wait follow an edit. A claim cannot be changed, but Kubernetes makes
// a pod's claim again if it is deleted. pending means that a renewal waits for Kubernetes.
func (r *Reconciler) renewWaitingClaims(ctx context.Context, request reconcile.Request) (pending bool, err error) {
	claims, err := r.Claims.TypedInformer().GetTypedIndexer().ByTypedIndex(byParameters, request.String())
	for _, claim := range claims {
		if r.isOutdated(claim) {
			waits, renewErr := r.renew(ctx, claim)
			pending, err = pending || waits, errors.Join(err, client.IgnoreNotFound(renewErr))
		}
	}
	return pending, err
}

// renew takes two steps. Kubernetes' controller believes for an hour that a claim which it has made exists,
// unless it has since looked that claim up. It does so if the pod's status lacks the claim, and then puts it back.
func (r *Reconciler) renew(ctx context.Context, claim *resourceapi.ResourceClaim) (pending bool, err error) {
	owner := metav1.GetControllerOfNoCopy(claim)
	pod, _ := r.WaitingPods.Lister().Pods(claim.Namespace).Get(owner.Name)
	entry := claim.Annotations[resourceapi.PodResourceClaimAnnotation]
	// A copy of the template has our annotations too, and would only give the same claim again.
	if pod == nil || pod.UID != owner.UID || !slices.ContainsFunc(pod.Spec.ResourceClaims, func(c corev1.PodResourceClaim) bool {
		return c.Name == entry && ptr.Deref(c.ResourceClaimTemplateName, "") == claim.Annotations[parametersAnnotation]
	}) {
		return false, nil
	}
	statuses := pod.Status.ResourceClaimStatuses
	at := slices.IndexFunc(statuses, func(status corev1.PodResourceClaimStatus) bool { return status.Name == entry })
	switch promptedAt, prompted := r.lookups.Get(claim.UID); {
	case at < 0 || promptedAt == pod.ResourceVersion:
		return true, nil
	case !prompted:
		patch := kube.Patch{}.Set("/status/resourceClaimStatuses", slices.Delete(slices.Clone(statuses), at, at+1)).IfVersion(pod.ResourceVersion)
		if _, err := r.Clients.Core.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.JSONPatchType, patch.Bytes(), metav1.PatchOptions{}, "status"); err != nil {
			return false, fmt.Errorf("have the claim of pod %s looked up: %w", pod.Name, err)
		}
		r.lookups.Set(claim.UID, pod.ResourceVersion, lookupLifetime)
		return true, nil
	}
	if err := r.Clients.Core.ResourceV1().ResourceClaims(claim.Namespace).Delete(ctx, claim.Name, exactly(claim)); err != nil {
		return false, fmt.Errorf("delete the outdated claim %s: %w", claim.Name, err)
	}
	r.Events.Eventf(pod, corev1.EventTypeNormal, "ClaimRenewed", "Its claim is made again, because GpuClaimParameters %s now compile differently", claim.Annotations[parametersAnnotation])
	return false, nil
}
