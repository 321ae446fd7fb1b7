// Package hang bounds the wait for a read that the kernel may never answer. Nothing interrupts such
// a read, so it is left behind.
package hang

import (
	"errors"
	"sync"
	"time"

	"k8s.io/utils/clock"
)

// Limit is many times what reading a GPU and all its VFs takes.
const Limit = 5 * time.Second

// ErrNoAnswer means that a read has outlasted the limit.
var ErrNoAnswer = errors.New("the kernel does not answer")

// Guard remembers which devices have a read that hangs. It is safe for concurrent use.
type Guard struct {
	clock clock.Clock

	mu      sync.Mutex
	overdue map[string]int
}

// NewGuard returns a guard that knows of no hang.
func NewGuard(clock clock.Clock) *Guard {
	return &Guard{clock: clock, overdue: map[string]int{}}
}

// Call returns what read returns, or ErrNoAnswer. It does not call read while an earlier read of the
// device hangs, so each hang costs one wait and one thread.
func Call[T any](g *Guard, device string, read func() (T, error)) (T, error) {
	var none, result T
	var err error
	if g.count(device, 0) > 0 {
		return none, ErrNoAnswer
	}
	done := make(chan struct{})
	go func() { result, err = read(); close(done) }()
	timer := g.clock.NewTimer(Limit)
	defer timer.Stop()
	select {
	case <-done:
		return result, err
	case <-timer.C():
		g.count(device, 1)
		go func() { <-done; g.count(device, -1) }()
		return none, ErrNoAnswer
	}
}

func (g *Guard) count(device string, change int) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	if change != 0 {
		g.overdue[device] += change
	}
	return g.overdue[device]
}
