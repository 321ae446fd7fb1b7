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

// Mount serves k at dir, which needs CAP_SYS_ADMIN. It calls beforeWrite with the name, relative
// to /sys, of each file that is about to be written.
func Mount(dir string, k *sim.Kernel, beforeWrite func(name string)) error {
	if err := detachStale(dir); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return fmt.Errorf("make mount point: %w", err)
	}
	var noCaching time.Duration
	_, err := gofuse.Mount(dir, &root{kernel: k, beforeWrite: beforeWrite}, &gofuse.Options{
		EntryTimeout: &noCaching,
		AttrTimeout:  &noCaching,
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
