// Package xpumdtest is a fake xpumd for tests. It does without the generated stubs, and so checks them.
package xpumdtest

import (
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
)

// Daemon serves WatchDeviceHealth. Like the real one, it is silent until it has a report, and then
// sends the latest to each client that connects.
type Daemon struct {
	// Socket is the path that it listens on.
	Socket string

	t    testing.TB
	stop func()

	mu      sync.Mutex
	latest  *emptypb.Empty
	changed chan struct{}
}

// New returns a running daemon that stops when the test ends.
func New(t testing.TB) *Daemon {
	t.Helper()
	dir, err := os.MkdirTemp("", "xpumd") //nolint:usetesting // A test's name can overflow a socket's 108 bytes.
	assert.NoError(t, err)
	d := &Daemon{Socket: filepath.Join(dir, "intelxpuinfo.sock"), t: t, changed: make(chan struct{})}
	d.Start()
	t.Cleanup(func() {
		d.Stop()
		_ = os.RemoveAll(dir)
	})
	return d
}

// Start listens again after Stop.
func (d *Daemon) Start() {
	d.t.Helper()
	listener, err := net.Listen("unix", d.Socket)
	assert.NoError(d.t, err)
	server := grpc.NewServer()
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: "deviceinfo.DeviceInfo",
		Streams:     []grpc.StreamDesc{{StreamName: "WatchDeviceHealth", ServerStreams: true, Handler: d.watch}},
	}, nil)
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = server.Serve(listener)
	}()
	d.stop = func() {
		server.Stop()
		<-done
	}
}

// Stop breaks all streams and removes the socket. The latest report is kept for the next Start.
func (d *Daemon) Stop() {
	d.stop()
}

// Report replaces the list of devices.
func (d *Daemon) Report(devices ...Device) {
	d.ReportBytes(Encode(devices...))
}

// ReportBytes sends a message as it is, well formed or not.
func (d *Daemon) ReportBytes(data []byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.latest = &emptypb.Empty{}
	d.latest.ProtoReflect().SetUnknown(data)
	close(d.changed)
	d.changed = make(chan struct{})
}

func (d *Daemon) watch(_ any, stream grpc.ServerStream) error {
	if err := stream.RecvMsg(&emptypb.Empty{}); err != nil {
		return err
	}
	for {
		d.mu.Lock()
		latest, changed := d.latest, d.changed
		d.mu.Unlock()
		if latest != nil {
			if err := stream.SendMsg(latest); err != nil {
				return err
			}
		}
		select {
		case <-stream.Context().Done():
			return nil
		case <-changed:
		}
	}
}
