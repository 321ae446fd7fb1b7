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
)

const socketPoll = time.Second

// AwaitOtherDriver waits for the end of a plugin that takes no lock, such as that of Intel's driver.
func AwaitOtherDriver(ctx context.Context, clock clock.Clock, dataDir string, warn func(reason, message string)) error {
	socket := filepath.Join(dataDir, "dra.sock")
	gone := func() bool { return dial(ctx, socket) != nil }
	if gone() {
		return nil
	}
	warn("OtherDriverRunning", "Another plugin of driver "+names.Driver+" is serving "+socket+"; uninstall it, and this one takes over its claims")
	return poll(ctx, clock, socketPoll, func() (bool, error) { return gone(), nil })
}

// RemoveDeadSockets clears what killed plugins have left, which the kubelet would try for ever.
func RemoveDeadSockets(ctx context.Context, dataDir, registryDir string) {
	for dir, pattern := range map[string]string{dataDir: "dra*.sock", registryDir: names.Driver + "-*reg.sock"} {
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
