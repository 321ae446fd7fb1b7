// Package proctest writes a directory that a scanner takes for procfs.
package proctest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/fdinfo"
)

// nullMajor is that of /dev/null, which stands for a GPU's node.
const nullMajor = 1

// Tree is such a directory.
type Tree struct {
	fdinfo.Procfs
	t testing.TB
}

// New returns one with no process.
func New(t testing.TB) Tree { return Tree{fdinfo.Procfs{Root: t.TempDir(), Major: nullMajor}, t} }

// Set makes or changes a process, which has a GPU's descriptor for each fdinfo.
func (p Tree) Set(pid int, cgroups string, fdinfos ...string) {
	p.t.Helper()
	dir := filepath.Join(p.Root, strconv.Itoa(pid))
	// A scan may be under way.
	write := func(name, text string) error {
		return errors.Join(os.WriteFile(filepath.Join(dir, "new"), []byte(text), 0o600), os.Rename(filepath.Join(dir, "new"), filepath.Join(dir, name)))
	}
	err := errors.Join(os.MkdirAll(filepath.Join(dir, "fd"), 0o700), os.MkdirAll(filepath.Join(dir, "fdinfo"), 0o700), write("cgroup", cgroups))
	for fd, text := range fdinfos {
		err = errors.Join(err, write(fmt.Sprint("fdinfo/", fd), text))
		linking := os.Symlink(os.DevNull, filepath.Join(dir, "fd", strconv.Itoa(fd)))
		if !errors.Is(linking, os.ErrExist) {
			err = errors.Join(err, linking)
		}
	}
	assert.NoError(p.t, err)
}

// InPod returns the cgroup file of a pod's process.
func InPod(uid string) string { return "0::/kubepods/burstable/pod" + uid + "/container\n" }

// Client returns the fdinfo of a client of xe.
func Client(address string, id, memoryMiB int) string {
	return fmt.Sprintf("drm-driver:\txe\ndrm-client-id:\t%d\ndrm-pdev:\t%s\ndrm-resident-vram0:\t%d MiB\n", id, address, memoryMiB)
}

// End removes a process.
func (p Tree) End(pid int) {
	p.t.Helper()
	assert.NoError(p.t, os.RemoveAll(filepath.Join(p.Root, strconv.Itoa(pid))))
}
