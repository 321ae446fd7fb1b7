package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// evict removes the pods of a reallocated claim that the kubelet has started on the claim's earlier
// devices. A pod that has not started may yet get the right ones, and is left alone until those
// devices are overdue: by then it is itself what keeps the kubelet from unpreparing them.
func (l *ledgers) evict(ctx context.Context, node string, claim *resourceapi.ResourceClaim, overdue sets.Set[string]) error {
	pods, state, err := l.lookAgain(ctx, node, claim)
	if err != nil || len(pods) == 0 {
		return err
	}
	prepared := state.Spec.PreparedClaims[string(claim.UID)]
	if len(prepared) == 0 || ledger.ClaimOn(node, claim).Matches(prepared) {
		return errStale
	}
	for _, pod := range pods {
		if hasStarted(pod) || overdue.Has(ledger.GPUOf(prepared[0])) {
			why := fmt.Sprintf("claim %s was allocated anew, but the kubelet gives this pod its earlier device %s", claim.Name, prepared[0].Offer)
			if err := l.evictPod(ctx, pod, reasonEvicted, why); err != nil {
				return err
			}
		}
	}
	return nil
}

// free evicts a pod that waits for a VF which cannot be made, if its replacement can go elsewhere.
// That takes a workload controller, and a claim that ends with the pod. Any other pod stays, and the
// plugin goes on trying.
func (l *ledgers) free(ctx context.Context, node string, claim *resourceapi.ResourceClaim, cached *v1alpha2.GpuAllocationState) error {
	owner := metav1.GetControllerOfNoCopy(claim)
	if _, prepared := cached.Spec.PreparedClaims[string(claim.UID)]; prepared || owner == nil || owner.Kind != "Pod" {
		return nil
	}
	pods, state, err := l.lookAgain(ctx, node, claim)
	if err != nil || len(pods) == 0 {
		return err
	}
	cause, failed := state.Spec.FailedClaims[string(claim.UID)]
	if pod := pods[0]; failed && pod.UID == owner.UID && !hasStarted(pod) && willBeReplaced(pod) {
		return l.evictPod(ctx, pod, reasonFreed, fmt.Sprintf("%v on node %s: %s", errVFFailed, node, cause))
	}
	return nil
}

// evictLost removes the pods whose device, by the plugin's word, is dead or no longer theirs.
func (l *ledgers) evictLost(ctx context.Context, node string, claim *resourceapi.ResourceClaim) error {
	pods, state, err := l.lookAgain(ctx, node, claim)
	for _, pod := range pods {
		if loss, lost := state.Spec.LostClaims[string(claim.UID)]; lost && (loss.StartedBefore == nil || kube.RunsSince(pod, loss.StartedBefore.Time)) {
			err = errors.Join(err, l.evictPod(ctx, pod, reasonLost, fmt.Sprintf("claim %s has lost its device: %s", claim.Name, loss.Cause)))
		}
	}
	return err
}

// lookAgain reads a claim's live pods on a node and then the node's ledger, past the caches. In that
// order, a pod which started rightly is never taken for one that did not.
func (l *ledgers) lookAgain(ctx context.Context, node string, claim *resourceapi.ResourceClaim) ([]*corev1.Pod, *v1alpha2.GpuAllocationState, error) {
	var pods []*corev1.Pod
	for _, ref := range ledger.PodsOf(claim) {
		pod, err := l.Clients.Core.CoreV1().Pods(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, nil, fmt.Errorf("get pod: %w", err)
		}
		if err == nil && pod.UID == ref.UID && pod.Spec.NodeName == node && pod.DeletionTimestamp == nil {
			pods = append(pods, pod)
		}
	}
	if len(pods) == 0 {
		return nil, nil, nil
	}
	state, err := l.Clients.GPU.GpuV1alpha2().GpuAllocationStates(l.Namespace).Get(ctx, node, metav1.GetOptions{})
	if err != nil {
		return nil, nil, fmt.Errorf("get GpuAllocationState: %w", err)
	}
	current, err := l.Clients.Core.ResourceV1().ResourceClaims(claim.Namespace).Get(ctx, claim.Name, metav1.GetOptions{})
	if err != nil {
		return nil, nil, fmt.Errorf("get claim: %w", err)
	}
	if current.ResourceVersion != claim.ResourceVersion {
		return nil, nil, errStale
	}
	return pods, state, nil
}

func (l *ledgers) evictPod(ctx context.Context, pod *corev1.Pod, reason, why string) error {
	if err := l.Clients.Evict(ctx, pod.Namespace, pod.Name, pod.UID); err != nil {
		l.events.Eventf(pod, corev1.EventTypeWarning, reasonEvictionFailed, "Delete this pod: %s, and evicting it failed: %v", why, err)
		return fmt.Errorf("evict pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	l.events.Event(pod, corev1.EventTypeWarning, reason, "Evicted: "+why)
	return nil
}

// willBeReplaced knows only Kubernetes' own workloads: another owner may take the pod's end for its own.
func willBeReplaced(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && slices.Contains([]string{"ReplicaSet", "StatefulSet", "DaemonSet", "ReplicationController", "Job"}, owner.Kind)
}

func hasStarted(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodRunning || slices.ContainsFunc(pod.Status.InitContainerStatuses, func(status corev1.ContainerStatus) bool {
		return status.ContainerID != ""
	})
}
