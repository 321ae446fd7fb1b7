package plugin

import (
	"errors"
	"sync"

	"github.com/intelgpudra/intel-gpu-dra/internal/checkpoint"
)

// store is a checkpoint that can be closed. Shutdown does not wait for a goroutine that hangs in the
// kernel, and one that wakes up later must not overwrite what the next plugin has saved.
type store struct {
	checkpoint.File

	mu     sync.Mutex
	closed bool
}

func (s *store) Save(state checkpoint.State) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errors.New("the plugin has stopped")
	}
	return s.File.Save(state)
}

func (s *store) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
}
