package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/kube"
	"github.com/intelgpudra/intel-gpu-dra/internal/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
)

// conditionReserved appears in a ResourceClaim's status.devices once the claim has been refused.
// One that never was costs no write.
const conditionReserved = "Reserved"

// The reasons of conditionReserved and of Events.
const (
	reasonReserved     = "Reserved"
	reasonUnavailable  = "DeviceUnavailable"
	reasonNeedsAdmin   = "AdminAccessRequired"
	reasonNodeNotReady = "NodeNotReady"
	reasonReallocated  = "Reallocated"
	reasonEvicted      = "EvictedFromStaleGPU"
)

func reasonOf(refusal error) string {
	switch {
	case refusal == nil:
		return reasonReserved
	case errors.Is(refusal, ledger.ErrMonitorNeedsAdmin):
		return reasonNeedsAdmin
	case errors.Is(refusal, ledger.ErrNodeNotReady):
		return reasonNodeNotReady
	case errors.Is(refusal, ledger.ErrReallocated):
		return reasonReallocated
	}
	return reasonUnavailable
}

// explain shows a refusal as a condition of the claim and, when it changes, as an Event on the claim
// and its pods.
func (l *ledgers) explain(ctx context.Context, node string, claim *resourceapi.ResourceClaim, refusal error) error {
	at := slices.IndexFunc(claim.Status.Devices, func(status resourceapi.AllocatedDeviceStatus) bool {
		return status.Driver == names.Driver && status.Pool == node
	})
	if refusal == nil && at < 0 {
		return nil
	}
	statuses := claim.Status.DeepCopy().Devices
	if at < 0 {
		ours := ledger.ClaimOn(node, claim)
		first := slices.Concat(ours.Held, ours.Admin)[0]
		at, statuses = len(statuses), append(statuses, resourceapi.AllocatedDeviceStatus{
			Driver: first.Driver, Pool: first.Pool, Device: first.Device, ShareID: (*string)(first.ShareID),
		})
	}
	condition := metav1.Condition{
		Type: conditionReserved, Status: metav1.ConditionTrue, Reason: reasonOf(refusal), LastTransitionTime: metav1.NewTime(l.Clock.Now()),
	}
	if refusal != nil {
		condition.Status, condition.Message = metav1.ConditionFalse, fmt.Sprintf("on node %s, %v", node, refusal)
	}
	if !meta.SetStatusCondition(&statuses[at].Conditions, condition) {
		return nil
	}
	patch := kube.Patch{}.Set("/status/devices", statuses).IfVersion(claim.ResourceVersion)
	if _, err := l.Clients.Core.ResourceV1().ResourceClaims(claim.Namespace).Patch(ctx, claim.Name, types.JSONPatchType, patch.Bytes(), metav1.PatchOptions{}, "status"); err != nil {
		return fmt.Errorf("set a condition on claim %s/%s: %w", claim.Namespace, claim.Name, err)
	}
	if refusal != nil {
		message := fmt.Sprintf("Claim %s is not reserved: %s", claim.Name, condition.Message)
		l.events.Event(claim, corev1.EventTypeWarning, condition.Reason, message)
		for _, pod := range podsOf(claim) {
			l.events.Event(&pod, corev1.EventTypeWarning, condition.Reason, message)
		}
	}
	return nil
}

func podsOf(claim *resourceapi.ResourceClaim) []corev1.ObjectReference {
	var pods []corev1.ObjectReference
	for _, consumer := range claim.Status.ReservedFor {
		if consumer.APIGroup == "" && consumer.Resource == "pods" {
			pods = append(pods, corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: claim.Namespace, Name: consumer.Name, UID: consumer.UID})
		}
	}
	return pods
}

// evict removes the pods of a reallocated claim that the kubelet has started on the claim's earlier
// devices. A pod that has not started may yet get the right ones, and is left alone until those
// devices are overdue: by then it is itself what keeps the kubelet from unpreparing them.
func (l *ledgers) evict(ctx context.Context, node string, claim *resourceapi.ResourceClaim, overdue sets.Set[string]) error {
	pods := l.Clients.Core.CoreV1().Pods(claim.Namespace)
	for _, ref := range podsOf(claim) {
		pod, err := pods.Get(ctx, ref.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) || err == nil && (pod.UID != ref.UID || pod.Spec.NodeName != node || pod.DeletionTimestamp != nil) {
			continue
		} else if err != nil {
			return fmt.Errorf("get pod: %w", err)
		}
		// The ledger is read afresh, after the pod, so that a pod which started rightly is never taken
		// for one that did not.
		state, err := l.Clients.GPU.GpuV1alpha2().GpuAllocationStates(l.Namespace).Get(ctx, node, metav1.GetOptions{})
		if err != nil {
			return fmt.Errorf("get GpuAllocationState: %w", err)
		}
		current, err := l.Clients.Core.ResourceV1().ResourceClaims(claim.Namespace).Get(ctx, claim.Name, metav1.GetOptions{})
		if err != nil {
			return fmt.Errorf("get claim: %w", err)
		}
		prepared := state.Spec.PreparedClaims[string(claim.UID)]
		if current.ResourceVersion != claim.ResourceVersion || len(prepared) == 0 || ledger.ClaimOn(node, claim).Matches(prepared) {
			return errStale
		}
		if !hasStarted(pod) && !overdue.Has(ledger.GPUOf(prepared[0])) {
			continue
		}
		eviction := &policyv1.Eviction{
			ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
			DeleteOptions: &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID}},
		}
		if err := pods.EvictV1(ctx, eviction); err != nil {
			l.events.Eventf(pod, corev1.EventTypeWarning, reasonReallocated, "The pod has the wrong GPU and cannot be evicted; delete it: %v", err)
			return fmt.Errorf("evict pod %s/%s: %w", pod.Namespace, pod.Name, err)
		}
		l.events.Eventf(pod, corev1.EventTypeWarning, reasonEvicted,
			"Evicted: claim %s was allocated anew, but the kubelet gives this pod its earlier device %s", claim.Name, prepared[0].Offer)
	}
	return nil
}

func hasStarted(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodRunning || slices.ContainsFunc(pod.Status.InitContainerStatuses, func(status corev1.ContainerStatus) bool {
		return status.ContainerID != ""
	})
}
