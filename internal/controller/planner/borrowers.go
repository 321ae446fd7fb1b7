package planner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/quota"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// borrowerRetry spares the API server a namespace that refuses its quota, as one that is being deleted does.
const borrowerRetry = time.Minute

// keepBorrowers makes and deletes the quotas that keep namespaces to their turn.
func (r *Reconciler) keepBorrowers(ctx context.Context, quotas []*v1alpha2.GpuQuota, borrowers []string) (err error) {
	maps.DeleteFunc(r.refusedBorrowers, func(_ string, when time.Time) bool { return r.Clock.Since(when) > borrowerRetry })
	for _, namespace := range borrowers {
		if !r.refusedBorrowers[namespace].IsZero() {
			continue
		}
		_, createErr := r.Clients.GPU.GpuV1alpha2().GpuQuotas(namespace).Create(ctx, quota.ForBorrower(namespace), metav1.CreateOptions{})
		if client.IgnoreAlreadyExists(createErr) != nil {
			r.refusedBorrowers[namespace] = r.Clock.Now()
			err = errors.Join(err, fmt.Errorf("create a GpuQuota for borrower %s: %w", namespace, createErr))
		}
	}
	for _, object := range quota.Needless(quotas) {
		unchanged := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &object.ResourceVersion}}
		if deleteErr := r.Clients.GPU.GpuV1alpha2().GpuQuotas(object.Namespace).Delete(ctx, object.Name, unchanged); client.IgnoreNotFound(deleteErr) != nil {
			err = errors.Join(err, fmt.Errorf("delete GpuQuota %s/%s: %w", object.Namespace, object.Name, deleteErr))
		}
	}
	return err
}
