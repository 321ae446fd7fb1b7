package main

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
)

func TestOnlyContentChangesTheArchive(t *testing.T) {
	packFile := func(content string, mode fs.FileMode, modified time.Time) []byte {
		t.Helper()
		root := t.TempDir()
		path := filepath.Join(root, "program")
		assert.NoError(t, os.WriteFile(path, []byte(content), mode))
		assert.NoError(t, os.Chtimes(path, modified, modified))
		archive, err := pack("localhost/test:1", map[string]string{"amd64": root, "arm64": root}, recipe{compress: true})
		assert.NoError(t, err)
		return archive
	}

	now := time.Now()
	first := packFile("one", 0o755, now)
	if !bytes.Equal(first, packFile("one", 0o700, now.Add(-time.Hour))) {
		t.Error("another time and umask changed the archive")
	}
	if bytes.Equal(first, packFile("two", 0o755, now)) {
		t.Error("other content left the archive unchanged")
	}
}
