package reservation

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/compile"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/quota"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// The reasons of names.ConditionReserved and of Events.
const (
	reasonReserved    = "Reserved"
	reasonUnavailable = "DeviceUnavailable"
	reasonNeedsAdmin  = "AdminAccessRequired"
	reasonReallocated = "Reallocated"
	reasonBadConfig   = "InvalidConfig"
)

var errVFFailed = errors.New("its VF cannot be made")

func reasonOf(refusal error) string {
	switch {
	case refusal == nil:
		return reasonReserved
	case errors.Is(refusal, ledger.ErrMonitorNeedsAdmin), errors.Is(refusal, ledger.ErrOfferNeedsAdmin):
		return reasonNeedsAdmin
	case errors.Is(refusal, compile.ErrClassNotAllowed):
		return v1alpha2.ReasonClassNotAllowed
	case errors.Is(refusal, quota.ErrNotAdmitted):
		return v1alpha2.ConditionQuotaExceeded
	case errors.Is(refusal, ledger.ErrConfig):
		return reasonBadConfig
	case errors.Is(refusal, errVFFailed):
		return names.ReasonVFFailed
	case errors.Is(refusal, ledger.ErrNodeNotReady):
		return names.ReasonNodeNotReady
	case errors.Is(refusal, ledger.ErrReallocated):
		return reasonReallocated
	}
	return reasonUnavailable
}

// explain shows a refusal as a condition of the claim and, when it changes, as an Event on the claim
// and its pods.
func (r *Reconciler) explain(ctx context.Context, node string, claim *resourceapi.ResourceClaim, refusal error) error {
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
		Type: names.ConditionReserved, Status: metav1.ConditionTrue, Reason: reasonOf(refusal), LastTransitionTime: metav1.NewTime(r.Clock.Now()),
	}
	if refusal != nil {
		condition.Status, condition.Message = metav1.ConditionFalse, fmt.Sprintf("on node %s, %v", node, refusal)
	}
	if !meta.SetStatusCondition(&statuses[at].Conditions, condition) {
		return nil
	}
	patch := kube.Patch{}.Set("/status/devices", statuses).IfVersion(claim.ResourceVersion)
	_, err := r.Clients.Core.ResourceV1().ResourceClaims(claim.Namespace).Patch(ctx, claim.Name, types.JSONPatchType, patch.Bytes(), metav1.PatchOptions{}, "status")
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("set a condition on claim %s/%s: %w", claim.Namespace, claim.Name, err)
	}
	if refusal != nil {
		message := fmt.Sprintf("Claim %s cannot have its devices: %s", claim.Name, condition.Message)
		r.Events.Event(claim, corev1.EventTypeWarning, condition.Reason, message)
		for _, pod := range ledger.PodsOf(claim) {
			r.Events.Event(&pod, corev1.EventTypeWarning, condition.Reason, message)
		}
	}
	return nil
}
