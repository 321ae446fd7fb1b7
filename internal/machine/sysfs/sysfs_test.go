package sysfs_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
)

func TestWriteFile(t *testing.T) {
	root := t.TempDir()
	// A machine with no PCI bus has a sysfs too.
	assert.NoError(t, os.CopyFS(root, fstest.MapFS{"bus/cpu/devices/cpu0": {}, "count": {Data: []byte("1000\n")}}))
	assert.NoError(t, os.WriteFile(filepath.Join(root, "reset"), nil, 0o200))
	tree, err := sysfs.Open(root)
	assert.NoError(t, err)

	assert.NoError(t, tree.WriteFile("count", []byte("7")))
	if got, err := sysfs.ReadUint(tree, "count"); got != 7 || err != nil {
		t.Errorf("read back %d, %v", got, err)
	}
	if err := tree.WriteFile("missing", nil); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("writing a missing attribute gave %v", err)
	}
	if !sysfs.Exists(tree, "reset") {
		t.Error("a write-only attribute is not seen")
	}
}

func TestNumbered(t *testing.T) {
	tree := fstest.MapFS{"drm/card1": {}, "drm/card1-DP-1": {}, "drm/card": {}, "drm/card12": {}, "drm/7": {}, "drm/renderD128": {}}
	if got := sysfs.Numbered(tree, "drm", "card"); !slices.Equal(got, []string{"card1", "card12"}) {
		t.Errorf("got %v", got)
	}
}
