package reconciler

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
)

var (
	errBroken   = errors.New("broken")
	errConflict = fmt.Errorf("write: %w", apierrors.NewConflict(schema.GroupResource{}, "a", errBroken))
)

func returning(result reconcile.Result, err error) reconcile.Func {
	return func(context.Context, reconcile.Request) (reconcile.Result, error) { return result, err }
}

func TestOnlyAConflictIsRetriedQuietly(t *testing.T) {
	exists := apierrors.NewAlreadyExists(schema.GroupResource{}, "a")
	for name, c := range map[string]struct {
		err   error
		quiet bool
	}{
		"a conflict":                     {errConflict, true},
		"two conflicts":                  {errors.Join(errConflict, errors.Join(exists)), true},
		"not another error":              {errBroken, false},
		"not what is missing":            {apierrors.NewNotFound(schema.GroupResource{}, "a"), false},
		"not an error behind a conflict": {errors.Join(errConflict, errBroken), false},
		"not one behind a wrapped one":   {fmt.Errorf("sync: %w", errors.Join(errConflict, errBroken)), false},
	} {
		t.Run(name, func(t *testing.T) {
			result, err := new(Set).run(t.Context(), returning(reconcile.Result{}, c.err), nil, Request("", "a"))
			assert.Equal(t, c.quiet, result == Backoff())
			assert.Equal(t, c.quiet, err == nil)
		})
	}
}

func TestAPollHoldsBesideAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := workqueue.NewTypedRateLimitingQueue[reconcile.Request](nil)
		defer queue.ShutDown()
		began := time.Now()
		_, err := new(Set).run(t.Context(), returning(reconcile.Result{RequeueAfter: time.Second}, errBroken), queue, Request("", "a"))
		assert.Equal(t, true, errors.Is(err, errBroken))
		request, _ := queue.Get()
		assert.Equal(t, "a", request.Name)
		assert.Equal(t, time.Second, time.Since(began))
	})
}

func TestLivenessFailsOnlyWhileAReconcileOutlastsItsTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		set, release := &Set{}, make(chan struct{})
		go func() {
			_, _ = set.run(t.Context(), reconcile.Func(func(context.Context, reconcile.Request) (reconcile.Result, error) {
				<-release
				return reconcile.Result{}, nil
			}), nil, Request("", "a"))
		}()
		time.Sleep(timeout + time.Second)
		assert.NoError(t, set.Check())
		time.Sleep(stuckAfter - timeout)
		assert.Equal(t, true, set.Check() != nil)
		close(release)
		synctest.Wait()
		assert.NoError(t, set.Check())
	})
}
