package checkpoint

import (
	"context"
	"sync"
	"time"
)

// Store has the checkpoint in memory, saves its edits, and wakes those who wait for a change.
//
// Its lock is the node's one lock for decisions: whatever hands out, changes or frees a device must
// see the claims and the hardware's records at one instant, and save its result before anyone else
// decides. The lock is never held while the kernel is asked or anything is awaited. All methods but
// Snapshot and Wait need it.
type Store struct {
	sync.Mutex
	save    func(State) error
	onEdit  func(State)
	warn    func(error)
	current State
	unsaved bool
	changed chan struct{}
}

// NewStore calls onEdit with each new checkpoint, and warn when saving begins to fail.
func NewStore(initial State, save func(State) error, onEdit func(State), warn func(error)) *Store {
	return &Store{save: save, onEdit: onEdit, warn: warn, current: initial, changed: make(chan struct{})}
}

// Current returns the checkpoint, which must not be changed.
func (s *Store) Current() State { return s.current }

// Snapshot is Current for a caller without the lock. Later edits do not show in it.
func (s *Store) Snapshot() State {
	s.Lock()
	defer s.Unlock()
	return s.current
}

// Unsaved is true while the last attempt to save has failed. The disk may then have either checkpoint.
func (s *Store) Unsaved() bool { return s.unsaved }

// Commit edits the checkpoint. The edit counts only once it is on disk.
func (s *Store) Commit(edit func(*State)) error { return s.edit(edit, true) }

// Apply is Commit for an edit that hands nothing out, and so counts even if it cannot be saved yet.
// A restart then finds more held than is, which is safe.
func (s *Store) Apply(edit func(*State)) { _ = s.edit(edit, false) }

func (s *Store) edit(edit func(*State), mustSave bool) error {
	next := s.current.Clone()
	edit(&next)
	err := s.save(next)
	if err != nil && !s.unsaved {
		s.warn(err)
	}
	s.unsaved = err != nil
	if err != nil && mustSave {
		return SaveError{err}
	}
	s.current = next
	s.onEdit(next)
	s.Notify()
	return nil
}

// Changed returns a channel that the next edit, or Notify, closes.
func (s *Store) Changed() <-chan struct{} { return s.changed }

// Notify wakes all who wait, for a change beside the checkpoint.
func (s *Store) Notify() {
	close(s.changed)
	s.changed = make(chan struct{})
}

// Wait calls done under the lock, and again after each change, until it is true, ctx ends or timeout fires.
func (s *Store) Wait(ctx context.Context, timeout <-chan time.Time, done func() bool) {
	for {
		s.Lock()
		finished := done()
		changed := s.changed
		s.Unlock()
		if finished {
			return
		}
		select {
		case <-changed:
		case <-timeout:
			return
		case <-ctx.Done():
			return
		}
	}
}

// SaveError tells the disk's errors from the kernel's, which has the same numbers.
type SaveError struct{ error }

func (e SaveError) Unwrap() error { return e.error }
