package nodetest

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
)

// gate stands before all that a node can change.
type gate func(write string) error

func (g gate) pass(write string, do func() error) error {
	if g != nil {
		if err := g(write); err != nil {
			return err
		}
	}
	return do()
}

// FullDisk has the writes that contain part fail, from the next start and while the result is true.
func (r *Rig) FullDisk(part string) *atomic.Bool {
	full := new(atomic.Bool)
	r.BeforeWrite = func(write string) error {
		if full.Load() && strings.Contains(write, part) {
			return unix.ENOSPC
		}
		return nil
	}
	return full
}

type gatedSysfs struct {
	sim.Sysfs
	gate
}

func (s gatedSysfs) WriteFile(name string, data []byte) error {
	return s.pass("sysfs "+name+" = "+string(data), func() error { return s.Sysfs.WriteFile(name, data) })
}

// gatedDisk never waits for the real disk, since the power stays on.
type gatedDisk struct{ gate }

// WriteFile can be stopped half-way.
func (d gatedDisk) WriteFile(name string, data []byte, mode fs.FileMode) error {
	return d.pass("create "+filepath.Base(name), func() error {
		err := d.pass("fill "+filepath.Base(name), func() error { return os.WriteFile(name, data, mode) })
		if err != nil {
			_ = os.WriteFile(name, data[:len(data)/2], mode)
		}
		return err
	})
}

func (d gatedDisk) Rename(from, to string) error {
	return d.pass("rename "+filepath.Base(from), func() error {
		// ext4 would write the data out before it lets one file replace another.
		if unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.RENAME_EXCHANGE) == nil {
			return os.Remove(from)
		}
		return os.Rename(from, to)
	})
}

func (d gatedDisk) Remove(name string) error {
	return d.pass("remove "+filepath.Base(name), func() error { return os.Remove(name) })
}

func (d gatedDisk) SyncDir(string) error {
	return d.pass("sync a directory", func() error { return nil })
}
