package async

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
)

func TestAChangeWakesThoseWhoWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var count Value[int]
		_, outdated := count.Watch()
		done := make(chan error, 1)
		go func() { done <- count.Await(t.Context(), func(n int) bool { return n == 2 }) }()
		for want := range 2 {
			count.Update(func(n *int) { *n++ })
			<-outdated
			synctest.Wait()
			assert.Equal(t, want, len(done))
		}
		assert.NoError(t, <-done)
	})
}

func TestWorkThatHangsIsNotAwaitedBeyondItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		assert.ErrorContains(t, UntilDone(ctx, func() error { <-t.Context().Done(); return nil }), "deadline")
	})
}
