package archive

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
)

func TestOnlyContentAndTheRightToRunChangeAnArchive(t *testing.T) {
	for name, pack := range map[string]func(string) ([]byte, error){"tar": Tar, "tar.gz": TarGzip, "zip": Zip} {
		t.Run(name, func(t *testing.T) {
			packFile := func(content string, mode fs.FileMode, modified time.Time) []byte {
				t.Helper()
				dir := t.TempDir()
				path := filepath.Join(dir, "program")
				assert.NoError(t, os.WriteFile(path, []byte(content), mode))
				assert.NoError(t, os.Chtimes(path, modified, modified))
				archive, err := pack(dir)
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
			if bytes.Equal(first, packFile("one", 0o644, now)) {
				t.Error("a program and a plain file gave the same archive")
			}
		})
	}
}
