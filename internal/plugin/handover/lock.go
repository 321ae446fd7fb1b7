// Package handover lets the old and the new plugin of a node overlap, with only one of them at work.
//
// A new plugin registers with the kubelet while the old one still works. The kubelet calls the
// newest, and those calls wait while the old one finishes its own and gives way. So no call fails,
// and the kubelet never has cause to wipe the node's slices.
//
// They share two lock files. The one at work holds the first. One that wants to take over holds
// the second until it has the first. The kernel drops both with their process.
package handover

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

	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/async"
)

const (
	workLock      = "work.lock"
	successorLock = "successor.lock"
	lockPoll      = 200 * time.Millisecond
)

// ErrReleased refuses a write by a plugin that has released its lock.
var ErrReleased = errors.New("this plugin has stopped working")

// Dir holds the lock files of a node.
type Dir struct {
	Path  string
	Clock clock.Clock
}

// Lock is the right to change a node.
type Lock struct {
	dir Dir

	mu   sync.RWMutex
	file *os.File
}

// Acquire waits for the lock, and asks the plugin at work to give way.
func (d Dir) Acquire(ctx context.Context) (*Lock, error) {
	var request, lock *os.File
	err := poll(ctx, d.Clock, lockPoll, func() (done bool, err error) {
		lock, err = d.tryLock(workLock, unix.LOCK_EX)
		if err == nil && lock == nil && request == nil {
			request, err = d.tryLock(successorLock, unix.LOCK_EX)
		}
		return lock != nil, err
	})
	_ = request.Close()
	if err != nil {
		return nil, err
	}
	return &Lock{dir: d, file: lock}, nil
}

// AwaitFree returns once no plugin is at work, or about to be.
func (d Dir) AwaitFree(ctx context.Context) error {
	return poll(ctx, d.Clock, lockPoll, func() (bool, error) {
		// In the order in which a successor holds them.
		wanted, requestErr := d.isHeld(successorLock)
		taken, workErr := d.isHeld(workLock)
		return !wanted && !taken, errors.Join(requestErr, workErr)
	})
}

// AwaitNeed keeps a plugin that cannot reach the API server from replacing one that is at work. If
// none is, it is still better than nothing.
func (d Dir) AwaitNeed(ctx context.Context, awaitAPIServer func(context.Context) error) error {
	unreached := async.During(ctx, awaitAPIServer)
	err := d.AwaitFree(unreached)
	if unreached.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// AwaitSuccessor returns once another plugin asks for the lock.
func (l *Lock) AwaitSuccessor(ctx context.Context) error {
	return poll(ctx, l.dir.Clock, lockPoll, func() (bool, error) { return l.dir.isHeld(successorLock) })
}

// Do runs a write if the lock is still held, and keeps it held until the write is done.
func (l *Lock) Do(write func() error) error {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if l.file == nil {
		return ErrReleased
	}
	return write()
}

// Release gives the lock up.
func (l *Lock) Release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.file.Close()
	l.file = nil
}

// tryLock returns nil if another has the lock.
func (d Dir) tryLock(name string, how int) (*os.File, error) {
	path := filepath.Join(d.Path, name)
	file, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	err = unix.Flock(int(file.Fd()), how|unix.LOCK_NB)
	if err == nil {
		return file, nil
	}
	_ = file.Close()
	if errors.Is(err, unix.EWOULDBLOCK) {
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

func poll(ctx context.Context, clock clock.Clock, interval time.Duration, check func() (done bool, err error)) error {
	for ctx.Err() == nil {
		done, err := check()
		if done || err != nil {
			return err
		}
		_ = async.Pause(ctx, clock, interval)
	}
	return context.Cause(ctx)
}
