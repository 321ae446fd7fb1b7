// Package async holds the few ways in which the plugin's goroutines wait for each other.
package async

import (
	"context"
	"sync"
	"time"

	"k8s.io/utils/clock"
)

// Value lets the part that owns it show its state to others. What it holds is never changed in place.
type Value[T any] struct {
	mu      sync.Mutex
	value   T
	changed chan struct{}
}

// Get returns the value.
func (v *Value[T]) Get() T {
	value, _ := v.Watch()
	return value
}

// Watch returns the value, and a channel that is closed at its next change.
func (v *Value[T]) Watch() (value T, outdated <-chan struct{}) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.changed == nil {
		v.changed = make(chan struct{})
	}
	return v.value, v.changed
}

// Set is Update with a whole new value.
func (v *Value[T]) Set(value T) { v.Update(func(old *T) { *old = value }) }

// Update edits the value, and wakes all who watch it.
func (v *Value[T]) Update(edit func(*T)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	edit(&v.value)
	if v.changed != nil {
		close(v.changed)
		v.changed = nil
	}
}

// Await returns once a condition holds, or with an error once ctx has ended.
func (v *Value[T]) Await(ctx context.Context, holds func(T) bool) error {
	for ctx.Err() == nil {
		value, outdated := v.Watch()
		if holds(value) {
			return nil
		}
		select {
		case <-outdated:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

// During returns a context that ends when wait, which runs in the background, returns.
func During(ctx context.Context, wait func(context.Context) error) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	go func() { _ = wait(ctx); cancel() }()
	return ctx
}

// Pause returns after some time or once ctx has ended, and fails if it has.
func Pause(ctx context.Context, clock clock.Clock, duration time.Duration) error {
	select {
	case <-clock.After(duration):
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// UntilDone does not wait for work beyond the end of ctx. A read of sysfs can hang behind a write
// that hangs, and nothing interrupts it.
func UntilDone(ctx context.Context, work func() error) error {
	result := make(chan error, 1)
	go func() { result <- work() }()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
