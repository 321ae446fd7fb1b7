package quotawebhook

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/quota"
	"github.com/intelgpudra/intel-gpu-dra/internal/controller/quotawebhook/admission"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// Serve answers the API server until ctx ends.
func (q *Reconciler) Serve(ctx context.Context) error {
	return admission.Serve(ctx, q.Listener, q.certificate, q.admit)
}

// admit books a claim's creation or allocation in each quota of its namespace. Any replica may do so:
// of two that have read the same status, only one can write.
func (q *Reconciler) admit(ctx context.Context, review admission.Review) error {
	prices, err := q.prices(ctx)
	if err != nil {
		return err
	}
	change := quota.Change{Claim: review.Claim, Amounts: prices.Of(ctx, review.Claim), ByKubernetes: review.ByKubernetes}
	if change.Amounts == (quota.Amounts{}) {
		return nil
	}
	unlock, err := q.lock(ctx, review.Claim.Namespace)
	if err != nil {
		return err
	}
	defer unlock()
	for {
		objects, err := q.read(ctx, review.Claim.Namespace)
		if err != nil {
			return err
		}
		err = q.book(ctx, objects, change, prices, review.DryRun)
		if !apierrors.IsConflict(err) {
			return err
		}
	}
}

func (q *Reconciler) book(ctx context.Context, objects []v1alpha2.GpuQuota, change quota.Change, prices *quota.Prices, dryRun bool) (err error) {
	if slices.ContainsFunc(objects, func(object v1alpha2.GpuQuota) bool { return !quota.IsCounted(&object) }) {
		census, err := q.census(ctx, change.Claim.Namespace, prices)
		if err != nil {
			return err
		}
		for i := range objects {
			objects[i].Status = census.Settle(objects[i].Status, q.isDeleted, q.Clock.Now())
		}
	}
	for i := range objects {
		if objects[i].Status, err = quota.Admit(&objects[i], change, q.Clock.Now()); err != nil {
			return err
		}
	}
	for i := 0; i < len(objects) && !dryRun && err == nil; i++ {
		err = q.write(ctx, &objects[i])
	}
	return err
}

// lock lets one writer of a replica at a namespace's quotas at a time, which spares it conflicts with itself.
func (q *Reconciler) lock(ctx context.Context, namespace string) (unlock func(), err error) {
	released := make(chan struct{})
	for {
		held, busy := q.locks.LoadOrStore(namespace, released)
		if !busy {
			return func() { q.locks.Delete(namespace); close(released) }, nil
		}
		select {
		case <-held.(chan struct{}):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}
