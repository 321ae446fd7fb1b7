package netcast

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"runtime"

	"golang.org/x/sys/unix"
)

// socketIn opens a uevent socket in a network namespace, unless udev may be listening there. In
// doubt it refuses.
func (c *Caster) socketIn(namespace int) (int, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := unix.Open("/proc/thread-self/ns/net", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, fmt.Errorf("open the simulator's network namespace: %w", err)
	}
	defer func() { _ = unix.Close(home) }()
	if err := c.checkForeign(namespace, home); err != nil {
		return 0, err
	}

	if err := unix.Setns(namespace, unix.CLONE_NEWNET); err != nil {
		return 0, fmt.Errorf("enter its network namespace: %w", err)
	}
	defer func() {
		if unix.Setns(home, unix.CLONE_NEWNET) != nil {
			// No other goroutine may run on a thread that is left behind.
			runtime.LockOSThread()
		}
	}()
	if err := c.checkNotInitial(); err != nil {
		return 0, err
	}
	return unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_KOBJECT_UEVENT)
}

func (c *Caster) checkForeign(namespace, home int) error {
	target, targetErr := inode(namespace, "")
	own, ownErr := inode(home, "")
	first, firstErr := inode(unix.AT_FDCWD, path.Join(c.proc, "1", namespaceLink))
	switch err := errors.Join(targetErr, ownErr, firstErr); {
	case err != nil:
		return fmt.Errorf("compare its network namespace with that of pid 1: %w", err)
	case target == first:
		return errors.New("it is in the network namespace of pid 1")
	case target == own:
		return errors.New("it is in the simulator's network namespace")
	}
	return nil
}

// checkNotInitial recognises the machine's own namespace even where pid 1 is a container's, by a
// setting that the kernel shows nowhere else.
func (c *Caster) checkNotInitial() error {
	core := path.Join(c.proc, "sys/net/core")
	if _, err := os.Stat(core); err != nil {
		return fmt.Errorf("compare its network namespace with the machine's: %w", err)
	}
	if _, err := os.Stat(path.Join(core, "netdev_max_backlog")); !errors.Is(err, fs.ErrNotExist) {
		return errors.New("it is in the machine's own network namespace")
	}
	return nil
}
