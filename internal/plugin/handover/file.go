package handover

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"

	"k8s.io/klog/v2"

	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/atomicfile"
)

// File keeps a little JSON beside the checkpoint, for the next plugin. Nothing waits for it.
type File[T any] struct {
	Path string
	// content is what the file has, if it is known.
	content        []byte
	known, failing bool
}

// Load returns nil if there is no file, or a damaged one.
func (f *File[T]) Load() *T {
	var value T
	content, err := os.ReadFile(f.Path)
	if err != nil || json.Unmarshal(content, &value) != nil {
		return nil
	}
	f.content, f.known = content, true
	return &value
}

// Save writes only a change. nil removes the file, and so does a failure: no file is better than an
// outdated one.
func (f *File[T]) Save(ctx context.Context, lock *Lock, value *T) {
	var content []byte
	if value != nil {
		// The plugin's types always encode.
		content, _ = json.Marshal(value)
	}
	if f.known && bytes.Equal(content, f.content) {
		return
	}
	err := lock.Do(func() (err error) {
		if value != nil {
			err = atomicfile.Write(atomicfile.OS{}, f.Path, content, 0o600)
			if err == nil {
				return nil
			}
		}
		return errors.Join(err, atomicfile.Remove(atomicfile.OS{}, f.Path))
	})
	if err != nil && !f.failing {
		klog.FromContext(ctx).Error(err, "Saving a file for the next plugin failed", "path", f.Path)
	}
	f.content, f.known, f.failing = content, err == nil, err != nil
}
