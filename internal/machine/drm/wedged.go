package drm

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
)

// i915Throttle takes no argument. i915 answers the memory query even when it is wedged, and this
// with EIO.
const i915Throttle = 0x6458

// Pinger makes a request, through a device node, that a wedged driver refuses: xe with ECANCELED,
// and i915 with EIO.
type Pinger interface {
	Ping(node, driver string) error
}

// Wedged reports whether a function's driver has given up on it. It is not known if the node cannot
// be asked.
func (m Machine) Wedged(driver string, nodes Nodes) (wedged, known bool) {
	refusal := syscall.ECANCELED
	if driver == I915 {
		refusal = syscall.EIO
	}
	err := m.Pinger.Ping(nodes.Render, driver)
	wedged = errors.Is(err, refusal)
	return wedged, wedged || err == nil
}

func (q ioctlQuerier) Ping(node, driver string) error {
	if driver != I915 {
		_, _, err := q.QueryMemory(node, driver)
		return err
	}
	file, err := os.OpenFile(filepath.Join(q.dir, node), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	return errors.Join(ioctl(file.Fd(), i915Throttle, nil), file.Close())
}
