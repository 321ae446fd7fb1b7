package plugin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"

	"k8s.io/klog/v2"

	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/atomicfile"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/turn"
)

// noteFile keeps a little beside the checkpoint, for the next plugin. Nothing waits for it.
type noteFile[T keptTaints | wedgedGPUs] struct {
	path string
	// content is what the file has, if it is known.
	content        []byte
	known, failing bool
}

// load returns nil if there is no file, or a damaged one.
func (f *noteFile[T]) load() *T {
	var note T
	content, err := os.ReadFile(f.path)
	if err != nil || json.Unmarshal(content, &note) != nil {
		return nil
	}
	f.content, f.known = content, true
	return &note
}

// save writes only a change. nil removes the file, and so does a failure: no note is better than an
// outdated one.
func (f *noteFile[T]) save(ctx context.Context, held *turn.Turn, note *T) {
	var content []byte
	if note != nil {
		// These types always encode.
		content, _ = json.Marshal(note)
	}
	if f.known && bytes.Equal(content, f.content) {
		return
	}
	err := held.Do(func() (err error) {
		if note != nil {
			if err = atomicfile.Write(atomicfile.OS{}, f.path, content, 0o600); err == nil {
				return nil
			}
		}
		return errors.Join(err, atomicfile.Remove(atomicfile.OS{}, f.path))
	})
	if err != nil && !f.failing {
		klog.FromContext(ctx).Error(err, "Saving a file for the next plugin failed", "path", f.path)
	}
	f.content, f.known, f.failing = content, err == nil, err != nil
}
