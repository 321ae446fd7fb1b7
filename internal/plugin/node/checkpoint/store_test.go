package checkpoint_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
)

func closed(changed <-chan struct{}) bool {
	select {
	case <-changed:
		return true
	default:
		return false
	}
}

func addClaim(uid string) func(*checkpoint.State) {
	return func(cp *checkpoint.State) { cp.Claims[uid] = checkpoint.Claim{Name: uid} }
}

func claimsOf(cp checkpoint.State) string { return fmt.Sprint(slices.Sorted(maps.Keys(cp.Claims))) }

func TestOnAFullDiskOnlyApplyCounts(t *testing.T) {
	var saved checkpoint.State
	var edits []string
	warnings, diskErr := 0, error(syscall.ENOSPC)
	save := func(cp checkpoint.State) error {
		if diskErr == nil {
			saved = cp
		}
		return diskErr
	}
	store := checkpoint.NewStore(checkpoint.State{}, save, func(cp checkpoint.State) { edits = append(edits, claimsOf(cp)) }, func(error) { warnings++ })
	before, changed := store.Snapshot(), store.Changed()

	err := store.Commit(addClaim("refused"))
	if !errors.Is(err, syscall.ENOSPC) || !errors.As(err, new(checkpoint.SaveError)) || closed(changed) {
		t.Errorf("got %v, and a change: %t", err, closed(changed))
	}
	store.Apply(addClaim("applied"))
	assert.Equal(t, []bool{true, true}, []bool{store.Unsaved(), closed(changed)})

	diskErr = nil
	assert.NoError(t, store.Commit(addClaim("committed")))
	assert.Equal(t, false, store.Unsaved())
	assert.Equal(t, "[applied committed]", claimsOf(saved))
	assert.Equal(t, []string{"[applied]", "[applied committed]"}, edits)
	assert.Equal(t, "[]", claimsOf(before))
	assert.Equal(t, 1, warnings)
}

func TestWait(t *testing.T) {
	for name, c := range map[string]struct {
		edit, timeout, want time.Duration
	}{
		"ends with the edit that it waits for": {edit: time.Second, timeout: time.Hour, want: time.Second},
		"or at the timeout":                    {edit: time.Hour, timeout: time.Second, want: time.Second},
		"or with its context":                  {edit: time.Hour, timeout: time.Hour, want: time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store := checkpoint.NewStore(checkpoint.State{}, func(checkpoint.State) error { return nil }, func(checkpoint.State) {}, nil)
				for uid, after := range map[string]time.Duration{"other": time.Millisecond, "awaited": c.edit} {
					defer time.AfterFunc(after, func() {
						store.Lock()
						defer store.Unlock()
						store.Apply(addClaim(uid))
					}).Stop()
				}
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				began := time.Now()
				store.Wait(ctx, time.After(c.timeout), func() bool { return store.Current().Claims["awaited"].Name != "" })
				assert.Equal(t, c.want, time.Since(began))
			})
		})
	}
}
