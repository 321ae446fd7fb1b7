package controller

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
)

func TestAQueueThatCanListItsKeysCollectsNoneOnAStandby(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reconciled []string
		q := newQueue("test", clock.RealClock{}, func(_ context.Context, key cache.ObjectName) error {
			reconciled = append(reconciled, key.Name)
			return nil
		})
		q.addAll = func() { q.Add(cache.ObjectName{Name: "present"}) }
		q.Add(cache.ObjectName{Name: "long gone"})

		go q.run(t.Context())
		synctest.Wait()
		q.Add(cache.ObjectName{Name: "new"})
		synctest.Wait()
		if want := []string{"present", "new"}; !slices.Equal(reconciled, want) {
			t.Errorf("reconciled %q, want %q", reconciled, want)
		}
	})
}

func TestNamespacesAreServedInTurn(t *testing.T) {
	q := newQueue("test", clock.RealClock{}, nil)
	defer q.ShutDown()
	for _, key := range []string{"many/1", "many/2", "many/3", "few/1", "other/1", "few/2"} {
		name, _ := cache.ParseObjectName(key)
		q.Add(name)
	}
	var served []string
	for q.Len() > 0 {
		key, _ := q.Get()
		served = append(served, key.String())
	}
	assert.Equal(t, []string{"many/1", "few/1", "other/1", "many/2", "few/2", "many/3"}, served)
}

func TestWhatIsRefusedWaitsForAChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tries atomic.Int64
		q := newQueue("test", clock.RealClock{}, func(context.Context, cache.ObjectName) error { tries.Add(1); return errRefused })
		go q.run(t.Context())
		for _, want := range []int64{2, 4} {
			q.retry(cache.ObjectName{Name: "refused"})
			time.Sleep(rareTry / 2)
			assert.Equal(t, want, tries.Load())
		}
	})
}
