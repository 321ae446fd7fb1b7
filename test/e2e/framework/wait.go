//go:build e2e

package framework

import (
	"fmt"
	"os"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
)

const (
	pollInterval = 200 * time.Millisecond
	// defaultPatience covers the kubelet's retry of a failed Prepare, up to 90 s later, on a busy
	// machine. E2E_PATIENCE replaces it, for quicker failures while a test is written.
	defaultPatience = 3 * time.Minute
	// Moment is ample for the driver to do what it does at once.
	Moment = 2 * time.Second
)

func poll(what string, check func() error) error { return pollFor(defaultPatience, what, check) }

func pollFor(patience time.Duration, what string, check func() error) error {
	if text := os.Getenv("E2E_PATIENCE"); text != "" {
		var err error
		if patience, err = time.ParseDuration(text); err != nil {
			return fmt.Errorf("E2E_PATIENCE: %w", err)
		}
	}
	for deadline := time.Now().Add(patience); ; time.Sleep(pollInterval) {
		if err := check(); err == nil {
			return nil
		} else if time.Now().After(deadline) {
			return fmt.Errorf("waited %s for %s: %w", patience, what, err)
		}
	}
}

// Eventually waits until check returns nil.
func (f *Framework) Eventually(what string, check func() error) {
	f.t.Helper()
	f.Must(poll(what, check))
}

// Within is Eventually for what takes longer than most things.
func (f *Framework) Within(timeout time.Duration, what string, check func() error) {
	f.t.Helper()
	f.Must(pollFor(timeout, what, check))
}

// Consistently shows that something does not happen: check must return nil until the time is over.
func (f *Framework) Consistently(duration time.Duration, check func() error) {
	f.t.Helper()
	for end := time.Now().Add(duration); time.Now().Before(end); time.Sleep(pollInterval) {
		f.Must(check())
	}
	f.Must(check())
}

// Must ends the test on an error.
func (f *Framework) Must(err error) {
	f.t.Helper()
	assert.NoError(f.t, err)
}

// Differ returns an error that shows how got differs from want, or nil.
func Differ[T any](what string, want, got T) error {
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		return fmt.Errorf("%s (-want +got):\n%s", what, diff)
	}
	return nil
}
