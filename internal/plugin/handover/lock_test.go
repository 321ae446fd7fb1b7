package handover_test

import (
	"context"
	"errors"
	"net"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/handover"
)

// blocks reports whether a wait outlasts a minute of the bubble's time.
func blocks(t *testing.T, wait func(context.Context) error) bool {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	err := wait(ctx)
	if err != nil && ctx.Err() == nil {
		t.Fatal(err)
	}
	return err != nil
}

func take(t *testing.T, dir handover.Dir) *handover.Lock {
	taken, err := dir.Acquire(t.Context())
	if err != nil {
		t.Error(err)
	}
	return taken
}

func TestHandover(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := handover.Dir{Path: t.TempDir(), Clock: clock.RealClock{}}
		first := take(t, dir)
		if !blocks(t, first.AwaitSuccessor) {
			t.Fatal("the first plugin sees a successor where there is none")
		}

		second := make(chan *handover.Lock, 1)
		go func() { second <- take(t, dir) }()
		if blocks(t, first.AwaitSuccessor) || len(second) > 0 {
			t.Fatal("the successor must ask for the lock, and wait for it")
		}

		first.Release()
		if err := first.Do(func() error { return nil }); !errors.Is(err, handover.ErrReleased) {
			t.Errorf("a write after the release gave %v", err)
		}
		if !blocks(t, dir.AwaitFree) {
			t.Fatal("the first plugin would take the lock back from its successor")
		}
		successor := <-second
		if !blocks(t, successor.AwaitSuccessor) {
			t.Fatal("the successor takes its own request for another's")
		}
		successor.Release()
		if blocks(t, dir.AwaitFree) {
			t.Fatal("nobody would step in for a successor that has gone")
		}
	})
}

func TestTheLockIsHeldUntilAWriteIsDone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := handover.Dir{Path: t.TempDir(), Clock: clock.RealClock{}}
		held := take(t, dir)
		var written atomic.Bool
		ended := make(chan bool)
		err := held.Do(func() error {
			go func() { held.Release(); ended <- written.Load() }()
			for range 1000 {
				runtime.Gosched()
			}
			written.Store(true)
			return nil
		})
		if err != nil || !<-ended {
			t.Errorf("the lock was released under a write, or the write failed: %v", err)
		}
	})
}

func TestOnlyAPluginThatReachesTheAPIServerReplacesAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := handover.Dir{Path: t.TempDir(), Clock: clock.RealClock{}}
		reaching := func(ctx context.Context) error {
			return dir.AwaitNeed(ctx, func(context.Context) error { return nil })
		}
		cutOff := func(ctx context.Context) error {
			return dir.AwaitNeed(ctx, func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() })
		}
		lock := take(t, dir)
		assert.Equal(t, []bool{false, true}, []bool{blocks(t, reaching), blocks(t, cutOff)})
		lock.Release()
		assert.Equal(t, false, blocks(t, cutOff))
	})
}

func TestAFileIsSavedOnlyUnderTheLock(t *testing.T) {
	dir := handover.Dir{Path: t.TempDir(), Clock: clock.RealClock{}}
	lock, file := take(t, dir), handover.File[string]{Path: filepath.Join(dir.Path, "file.json")}
	file.Save(t.Context(), lock, new("in time"))
	lock.Release()
	file.Save(t.Context(), lock, new("too late"))
	assert.Equal(t, new("in time"), file.Load())
}

func TestAnotherDriverIsAwaited(t *testing.T) {
	dir, warnings := t.TempDir(), 0
	assert.NoError(t, handover.AwaitOtherDriver(t.Context(), clock.RealClock{}, dir, nil))
	other, err := new(net.ListenConfig).Listen(t.Context(), "unix", filepath.Join(dir, "dra.sock"))
	assert.NoError(t, err)
	warn := func(_, _ string) { warnings++ }
	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	assert.ErrorContains(t, handover.AwaitOtherDriver(ctx, clock.RealClock{}, dir, warn), "deadline")
	assert.Equal(t, 1, warnings)
	assert.NoError(t, handover.AwaitOtherDriver(t.Context(), clock.RealClock{}, dir, func(_, _ string) { _ = other.Close() }))
}
