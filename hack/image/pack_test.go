package main

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestOnlyContentChangesTheArchive(t *testing.T) {
	packFile := func(content string, mode fs.FileMode, modified time.Time) []byte {
		t.Helper()
		root := t.TempDir()
		path := filepath.Join(root, "program")
		if err := os.WriteFile(path, []byte(content), mode); err != nil {
			t.Fatal(err)
		}
		if err := os.Chtimes(path, modified, modified); err != nil {
			t.Fatal(err)
		}
		archive, err := pack("localhost/test:1", map[string]string{"amd64": root, "arm64": root}, recipe{compress: true})
		if err != nil {
			t.Fatal(err)
		}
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
