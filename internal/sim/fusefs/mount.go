// Package fusefs serves a simulated kernel as a file system with sys, dev and proc directories.
package fusefs

import (
	"errors"
	"fmt"
	"os"
	"time"

	gofuse "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
)

// Hooks follow what callers do. Names are relative to their tree, and a pid is that of a thread.
// Each may be nil.
type Hooks struct {
	// BeforeWrite precedes each write to sysfs.
	BeforeWrite func(name string)
	// SysLookup precedes each lookup in sysfs.
	SysLookup func(pid uint32)
	// DevLookup can refuse the lookup of a device node.
	DevLookup func(pid uint32, name string) error
}

// Mount serves k at dir, which needs CAP_SYS_ADMIN.
func Mount(dir string, k *sim.Kernel, hooks Hooks) error {
	if err := detachStale(dir); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return fmt.Errorf("make mount point: %w", err)
	}
	_, err := gofuse.Mount(dir, &root{kernel: k, hooks: hooks}, &gofuse.Options{
		EntryTimeout: new(time.Duration(0)),
		AttrTimeout:  new(lasting),
		MountOptions: fuse.MountOptions{
			Name:              "gpu-sim",
			AllowOther:        true,
			DirectMountStrict: true,
			// The default flags include MS_NODEV, with which device nodes would not open.
			DirectMountFlags:   unix.MS_NOSUID | unix.MS_NOEXEC,
			Options:            []string{"default_permissions"},
			DisableReadDirPlus: true,
			DisableXAttrs:      true,
		},
	})
	if err != nil {
		return fmt.Errorf("mount %s, which needs root and /dev/fuse: %w", dir, err)
	}
	return nil
}

// Unmount detaches the mount at dir. It does not wait for open files, nor for containers that
// have parts of the tree mounted: those fail once this process has ended.
func Unmount(dir string) error {
	if err := unix.Unmount(dir, unix.MNT_DETACH); err != nil {
		return fmt.Errorf("unmount %s: %w", dir, err)
	}
	return nil
}

// detachStale removes mounts whose server has died, and no others.
func detachStale(dir string) error {
	for {
		err := unix.Statfs(dir, &unix.Statfs_t{})
		if !errors.Is(err, unix.ENOTCONN) && !errors.Is(err, unix.ECONNABORTED) {
			return nil
		}
		if err := Unmount(dir); err != nil {
			return err
		}
	}
}
