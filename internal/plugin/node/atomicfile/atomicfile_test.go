package atomicfile

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
)

func TestWriteReplacesInOneStep(t *testing.T) {
	name := filepath.Join(t.TempDir(), "file")
	assert.NoError(t, Write(OS{}, name, []byte("old"), 0o600))
	reader, err := os.Open(name)
	assert.NoError(t, err)
	assert.NoError(t, os.WriteFile(name+".tmp", []byte("left by a crash"), 0o600))

	assert.NoError(t, Write(OS{}, name, []byte("new"), 0o600))
	old, _ := io.ReadAll(reader)
	assert.NoError(t, reader.Close())
	now, _ := os.ReadFile(name)
	if files, _ := os.ReadDir(filepath.Dir(name)); string(old) != "old" || string(now) != "new" || len(files) != 1 {
		t.Errorf("an earlier reader sees %q, a later one %q, and the directory has %v", old, now, files)
	}
}

func TestFailedWriteKeepsTheOldContent(t *testing.T) {
	name := filepath.Join(t.TempDir(), "file")
	assert.NoError(t, Write(OS{}, name, []byte("old"), 0o600))
	assert.NoError(t, os.Mkdir(name+".tmp", 0o700))
	err := Write(OS{}, name, []byte("new"), 0o600)
	if now, _ := os.ReadFile(name); err == nil || string(now) != "old" {
		t.Errorf("got %q and %v", now, err)
	}
}
