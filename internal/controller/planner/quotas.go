package planner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// writeQuotas returns the namespaces whose status is not as planned. Each write names the version that it
// was decided on, so of two leaders only one can admit into the same room.
func (r *Reconciler) writeQuotas(ctx context.Context, quotas []*v1alpha2.GpuQuota, planned map[string]v1alpha2.GpuQuotaStatus) (unsaved sets.Set[string], err error) {
	unsaved = sets.New[string]()
	for _, object := range quotas {
		if r.seen.isBehind(object) {
			unsaved.Insert(object.Namespace)
		}
	}
	for _, object := range quotas {
		updated := object.DeepCopy()
		updated.Status = r.seen.stamp(object.Status, planned[object.Namespace])
		updated.Status.Conditions = conditionsFor(object, updated.Status.Conditions, r.Clock.Now())
		if unsaved.Has(object.Namespace) || equality.Semantic.DeepEqual(object.Status, updated.Status) {
			continue
		}
		written, writeErr := r.Clients.GPU.GpuV1alpha2().GpuQuotas(object.Namespace).UpdateStatus(ctx, updated, metav1.UpdateOptions{})
		if writeErr == nil {
			r.writtenQuotas[object.UID] = written
		} else if client.IgnoreNotFound(writeErr) != nil {
			unsaved.Insert(object.Namespace)
			err = errors.Join(err, fmt.Errorf("update GpuQuota %s/%s: %w", object.Namespace, object.Name, writeErr))
		}
	}
	return unsaved, err
}

// conditionsFor keeps the time of a condition whose status stays.
func conditionsFor(object *v1alpha2.GpuQuota, planned []metav1.Condition, now time.Time) []metav1.Condition {
	planned = slices.Clone(planned)
	for i := range planned {
		condition := &planned[i]
		condition.ObservedGeneration, condition.LastTransitionTime = object.Generation, metav1.NewTime(now)
		if before := meta.FindStatusCondition(object.Status.Conditions, condition.Type); before != nil && before.Status == condition.Status {
			condition.LastTransitionTime = before.LastTransitionTime
		}
	}
	return planned
}

// isBehind reports whether another leader has counted from later objects. An allocation that it has admitted, or
// a reservation that it has seen, may then be missing here. Versions after the quota's own came with a backup.
func (v versions) isBehind(quota *v1alpha2.GpuQuota) bool {
	behind := func(seen, counted string) bool {
		return isOlder(seen, counted) && isOlder(counted, quota.ResourceVersion)
	}
	return behind(v.claims, quota.Status.ClaimsVersion) || behind(v.states, quota.Status.StatesVersion)
}

// stamp changes the versions only with the list that they vouch for, so that they cause no writes.
func (v versions) stamp(before, after v1alpha2.GpuQuotaStatus) v1alpha2.GpuQuotaStatus {
	after.ClaimsVersion, after.StatesVersion = before.ClaimsVersion, before.StatesVersion
	if !slices.Equal(before.AdmittedAllocations, after.AdmittedAllocations) {
		after.ClaimsVersion, after.StatesVersion = v.newestClaim, v.newestState
	}
	return after
}
