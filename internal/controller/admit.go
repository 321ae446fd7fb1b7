package controller

import (
	"context"
	"slices"
	"sync"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/quota"
	"github.com/intelgpudra/intel-gpu-dra/internal/controller/admission"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// admit books a claim's creation or allocation in each quota of its namespace. Any replica may do so:
// of two that have read the same status, only one can write.
func (q *quotas) admit(ctx context.Context, review admission.Review) error {
	claim := review.Claim
	prices, err := q.prices(ctx)
	if err != nil {
		return err
	}
	change := quota.Change{Claim: claim, Amounts: prices.Of(ctx, claim), ByKubernetes: review.ByKubernetes}
	if change.Amounts == (quota.Amounts{}) {
		return nil
	}
	done, err := q.turns.take(ctx, claim.Namespace)
	if err != nil {
		return err
	}
	defer done()
	for {
		objects, err := q.read(ctx, claim.Namespace)
		if err != nil {
			return err
		}
		if err := q.book(ctx, objects, change, prices, review.DryRun); !isStale(err) {
			return err
		}
	}
}

func (q *quotas) book(ctx context.Context, objects []v1alpha2.GpuQuota, change quota.Change, prices *quota.Prices, dryRun bool) (err error) {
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

// turns lets one writer of a replica at a namespace's quotas at a time, which spares it conflicts with itself.
type turns struct {
	mu sync.Mutex
	// taken has, by namespace, a channel that is closed when the turn ends.
	taken map[string]chan struct{}
}

func (t *turns) take(ctx context.Context, namespace string) (done func(), err error) {
	for {
		t.mu.Lock()
		ended, busy := t.taken[namespace]
		if !busy {
			ended = make(chan struct{})
			t.taken[namespace] = ended
		}
		t.mu.Unlock()
		if !busy {
			return func() {
				t.mu.Lock()
				defer t.mu.Unlock()
				delete(t.taken, namespace)
				close(ended)
			}, nil
		}
		select {
		case <-ended:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}
