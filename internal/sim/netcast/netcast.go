// Package netcast delivers simulated uevents to the real netlink sockets of those who read the
// simulated sysfs.
//
// The kernel rebroadcasts a request on a NETLINK_KOBJECT_UEVENT socket as its own event, in that
// socket's network namespace only: see uevent_net_rcv_skb in lib/kobject_uevent.c.
package netcast

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
)

const namespaceLink = "ns/net"

// reader is a thread that has read the simulated sysfs.
type reader struct {
	// dir is its open directory in proc, which cannot come to mean another thread, as a pid
	// can, and does not keep the namespace alive.
	dir int
	// namespace is the inode of the namespace in which it read.
	namespace uint64
}

// Caster knows the readers and sends them events.
type Caster struct {
	proc   string
	logger *slog.Logger

	mu      sync.Mutex
	readers map[uint32]reader
}

// New returns a Caster for the threads under proc.
func New(proc string, logger *slog.Logger) *Caster {
	return &Caster{proc: proc, logger: logger, readers: map[uint32]reader{}}
}

// Saw notes that a thread is reading the simulated sysfs.
func (c *Caster) Saw(pid uint32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r, known := c.readers[pid]; known && r.current() {
		return
	}
	c.forget(func(r reader) bool { return !r.current() })
	dir, err := unix.Open(path.Join(c.proc, strconv.Itoa(int(pid))), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		// The thread is outside of what proc shows.
		return
	}
	namespace, _ := inode(dir, namespaceLink)
	c.readers[pid] = reader{dir: dir, namespace: namespace}
}

func (r reader) current() bool {
	namespace, err := inode(r.dir, namespaceLink)
	return err == nil && namespace == r.namespace
}

func (c *Caster) forget(gone func(reader) bool) {
	for pid, r := range c.readers {
		if gone(r) {
			_ = unix.Close(r.dir)
			delete(c.readers, pid)
		}
	}
}

// Run sends the events until ctx ends.
func (c *Caster) Run(ctx context.Context, events <-chan sim.Uevent) {
	reported := map[string]bool{}
	for {
		select {
		case <-ctx.Done():
			c.mu.Lock()
			defer c.mu.Unlock()
			c.forget(func(reader) bool { return true })
			return
		case event := <-events:
			for _, namespace := range c.openNamespaces() {
				err := errors.Join(c.send(namespace, request(event)), unix.Close(namespace))
				if err != nil && !reported[err.Error()] {
					reported[err.Error()] = true
					c.logger.Warn("A reader gets no uevents", "reason", err)
				}
			}
		}
	}
}

// openNamespaces returns a descriptor for each namespace that still has a reader.
func (c *Caster) openNamespaces() map[uint64]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.forget(func(r reader) bool { return !r.current() })
	open := map[uint64]int{}
	for _, r := range c.readers {
		if _, done := open[r.namespace]; done {
			continue
		}
		fd, err := unix.Openat(r.dir, namespaceLink, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			continue
		}
		if now, _ := inode(fd, ""); now == r.namespace {
			open[r.namespace] = fd
		} else {
			_ = unix.Close(fd)
		}
	}
	return open
}

func (c *Caster) send(namespace int, request []byte) error {
	socket, err := c.socketIn(namespace)
	if err != nil {
		return err
	}
	// An open socket would keep the namespace alive.
	defer func() { _ = unix.Close(socket) }()
	if err := exchange(socket, request); err != nil {
		return fmt.Errorf("send a uevent: %w", err)
	}
	return nil
}

func inode(dir int, name string) (uint64, error) {
	var stat unix.Stat_t
	err := unix.Fstatat(dir, name, &stat, unix.AT_EMPTY_PATH)
	return stat.Ino, err
}
