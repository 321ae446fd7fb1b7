package quotawebhook

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
)

func TestANamespaceHasOneWriterAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, began := &Reconciler{}, time.Now()
		unlock, err := q.lock(t.Context(), "ml")
		assert.NoError(t, err)
		time.AfterFunc(time.Minute, unlock)

		_, err = q.lock(t.Context(), "other")
		assert.NoError(t, err)
		short, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = q.lock(short, "ml")
		assert.Equal(t, true, errors.Is(err, context.DeadlineExceeded))

		_, err = q.lock(t.Context(), "ml")
		assert.NoError(t, err)
		assert.Equal(t, time.Minute, time.Since(began))
	})
}
