package drm

import (
	"errors"
	"os"
	"path"
	"path/filepath"
	"syscall"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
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
// be asked, or if i915 is well on the first of several GTs: it answers only for that.
func (m Machine) Wedged(driver string, nodes Nodes) (wedged, known bool) {
	refusal := syscall.ECANCELED
	if driver == I915 {
		refusal = syscall.EIO
	}
	err := m.Pinger.Ping(nodes.Render, driver)
	wedged = errors.Is(err, refusal)
	partly := driver == I915 && len(sysfs.Numbered(m.Sysfs, path.Join("class/drm", nodes.Card, "gt"), "gt")) > 1
	return wedged, wedged || err == nil && !partly
}

func (q ioctlQuerier) Ping(node, driver string) error {
	if driver != I915 {
		_, _, err := q.QueryMemory(node, driver)
		if !errors.Is(err, ErrNoRegions) {
			return err
		}
		return nil
	}
	file, err := os.OpenFile(filepath.Join(q.dir, node), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	return errors.Join(ioctl(file.Fd(), i915Throttle, nil), file.Close())
}
