package controller

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"

	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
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
