package handover

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/async"
)

const socketPoll = time.Second

// Sockets says where the plugins of this driver serve the kubelet, and where they register.
type Sockets struct {
	DataDir, RegistryDir string
	Clock                clock.Clock
}

// AwaitOtherDriver waits for the end of a plugin that takes no lock, such as that of Intel's driver.
func (s Sockets) AwaitOtherDriver(ctx context.Context, warn func(reason, message string)) error {
	socket := filepath.Join(s.DataDir, "dra.sock")
	for warned := false; dial(ctx, socket) == nil; warned = true {
		if !warned {
			warn("OtherDriverRunning", "Another plugin of driver "+names.Driver+" is serving "+socket+"; uninstall it, and this one takes over its claims")
		}
		if err := async.Pause(ctx, s.Clock, socketPoll); err != nil {
			return err
		}
	}
	return nil
}

// RemoveDead clears what killed plugins have left, which the kubelet would try for ever.
func (s Sockets) RemoveDead(ctx context.Context) {
	for dir, pattern := range map[string]string{s.DataDir: "dra*.sock", s.RegistryDir: names.Driver + "-*reg.sock"} {
		sockets, _ := fs.Glob(os.DirFS(dir), pattern)
		for _, name := range sockets {
			if socket := filepath.Join(dir, name); errors.Is(dial(ctx, socket), syscall.ECONNREFUSED) {
				_ = os.Remove(socket)
			}
		}
	}
}

func dial(ctx context.Context, socket string) error {
	connection, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return err
	}
	return connection.Close()
}
