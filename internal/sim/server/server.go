// Package server runs a simulated machine for other processes to use.
package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/control"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/fusefs"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/netcast"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/procwatch"
)

// Config says what to serve and where.
type Config struct {
	Machine sim.Machine
	// Dir receives the mount, named root, and the control socket.
	Dir string
	// WatchProc is a proc file system whose processes become tenants and get uevents. It may be empty.
	WatchProc string
	Logger    *slog.Logger
}

// Run serves the machine, with real delays, until ctx ends. The control socket exists only while
// the mount is served.
func Run(ctx context.Context, config Config) (err error) {
	k, err := sim.New(config.Machine, sim.Options{Delays: sim.RealDelays()})
	if err != nil {
		return err
	}
	if err := reportGaps(config.Machine, config.Logger); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	hooks, refresh := fusefs.Hooks{}, func() {}
	if config.WatchProc != "" {
		watcher, err := procwatch.New(k, config.WatchProc)
		if err != nil {
			return err
		}
		caster := netcast.New(config.WatchProc, config.Logger)
		hooks = fusefs.Hooks{BeforeWrite: watcher.BeforeWrite, SysLookup: caster.Saw, DevLookup: watcher.CheckOpen}
		refresh = watcher.Scan
		// The subscription lasts as long as the kernel.
		events, _ := k.Uevents()
		go caster.Run(ctx, events)
		go watcher.Run(ctx)
	}

	lock, err := lockDir(config.Dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	socket, root := control.SocketPath(config.Dir), filepath.Join(config.Dir, "root")
	if err := os.Remove(socket); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("drop the stale socket: %w", err)
	}
	if err := fusefs.Mount(root, k, hooks); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, fusefs.Unmount(root)) }()

	listener, err := (&net.ListenConfig{}).Listen(ctx, "unix", socket)
	if err != nil {
		return fmt.Errorf("open the control socket: %w", err)
	}
	config.Logger.Info("Serving", "root", root, "socket", socket, "gpus", len(k.Status().GPUs))
	server := &http.Server{Handler: control.Handler(k, refresh), ReadHeaderTimeout: time.Minute}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve the control socket: %w", err)
	}
	return nil
}

// lockDir keeps a second simulator out of dir until the result is closed or the process dies.
func lockDir(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return nil, errors.Join(fmt.Errorf("lock %s, which another simulator may be serving: %w", dir, err), file.Close())
	}
	return file, nil
}
