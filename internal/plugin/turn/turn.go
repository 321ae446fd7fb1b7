// Package turn lets the old and the new plugin of a node overlap, with only one of them at work.
//
// They meet in two lock files. The one at work holds the first. One that wants to take over holds
// the second until it has the first. The kernel drops both with their process.
package turn

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/utils/clock"
)

const (
	workLock      = "work.lock"
	successorLock = "successor.lock"
	pollInterval  = 200 * time.Millisecond
)

// ErrOver refuses a write by a plugin whose turn has ended.
var ErrOver = errors.New("this plugin has stopped working")

// Dir is where the plugins of a node meet.
type Dir struct {
	Path  string
	Clock clock.Clock
}

// Turn is the right to change a node.
type Turn struct {
	dir Dir

	mu   sync.RWMutex
	lock *os.File
}

// Take waits for the turn, and asks the plugin at work to give way.
func (d Dir) Take(ctx context.Context) (*Turn, error) {
	var request, lock *os.File
	err := d.poll(ctx, func() (done bool, err error) {
		if lock, err = d.tryLock(workLock, unix.LOCK_EX); err == nil && lock == nil && request == nil {
			request, err = d.tryLock(successorLock, unix.LOCK_EX)
		}
		return lock != nil, err
	})
	if request != nil {
		_ = request.Close()
	}
	if err != nil {
		return nil, err
	}
	return &Turn{dir: d, lock: lock}, nil
}

// AwaitVacancy returns once no plugin is at work, or about to be.
func (d Dir) AwaitVacancy(ctx context.Context) error {
	return d.poll(ctx, func() (bool, error) {
		// In the order in which a successor holds them.
		wanted, requestErr := d.isHeld(successorLock)
		taken, workErr := d.isHeld(workLock)
		return !wanted && !taken, errors.Join(requestErr, workErr)
	})
}

// AwaitSuccessor returns once another plugin asks for the turn.
func (t *Turn) AwaitSuccessor(ctx context.Context) error {
	return t.dir.poll(ctx, func() (bool, error) { return t.dir.isHeld(successorLock) })
}

// Do runs a write if the turn lasts, and makes it last until the write is done.
func (t *Turn) Do(write func() error) error {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if t.lock == nil {
		return ErrOver
	}
	return write()
}

// End gives the turn up.
func (t *Turn) End() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lock != nil {
		_ = t.lock.Close()
		t.lock = nil
	}
}

// tryLock returns nil if another has the lock.
func (d Dir) tryLock(name string, how int) (*os.File, error) {
	path := filepath.Join(d.Path, name)
	file, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err = unix.Flock(int(file.Fd()), how|unix.LOCK_NB); err == nil {
		return file, nil
	}
	if _ = file.Close(); errors.Is(err, unix.EWOULDBLOCK) {
		return nil, nil
	}
	return nil, fmt.Errorf("lock %s: %w", path, err)
}

// isHeld asks with a shared lock, so that those who ask do not take each other for a holder.
func (d Dir) isHeld(name string) (bool, error) {
	file, err := d.tryLock(name, unix.LOCK_SH)
	if file == nil {
		return true, err
	}
	return false, file.Close()
}

func (d Dir) poll(ctx context.Context, check func() (done bool, err error)) error {
	for ctx.Err() == nil {
		if done, err := check(); done || err != nil {
			return err
		}
		select {
		case <-d.Clock.After(pollInterval):
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}
