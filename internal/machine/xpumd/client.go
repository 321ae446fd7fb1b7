// Package xpumd follows the health of GPUs as xpumd, the daemon of Intel's XPU Manager, sees it.
package xpumd

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/xpumd/deviceinfo"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
)

const (
	firstDelay = time.Second
	// maxDelay is how long a daemon that starts late may go unnoticed.
	maxDelay = 30 * time.Second
	// steadyAfter is how long a stream must last to count as a recovery. A daemon that dies after
	// each report is neither redialled at full speed nor logged each time.
	steadyAfter = time.Minute
)

// Problem is a health domain at severity critical or failed. Its text is bounded and printable.
type Problem struct {
	Domain, Reason, Message string
	// Failed is true for severity failed, the worse of the two.
	Failed bool
}

// Client remembers the daemon's last report for as long as the stream that brought it lives.
type Client struct {
	socket string
	clock  clock.Clock

	mu   sync.Mutex
	last report
}

// New returns a client of the daemon on a Unix socket, which need not exist yet.
func New(socket string, clock clock.Clock) *Client {
	return &Client{socket: socket, clock: clock}
}

// Problems returns what is wrong with a GPU. Nothing is known without a live stream, or of a GPU
// that the daemon does not list. It may be called at any time, from any goroutine.
func (c *Client) Problems(pciAddress string) (problems []Problem, known bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	problems, known = c.last[names.FullAddress(pciAddress)]
	return slices.Clone(problems), known
}

// Run connects, and reconnects, until ctx ends. It logs an outage once, and each attempt at -v=4.
func (c *Client) Run(ctx context.Context) {
	logger := klog.FromContext(ctx).WithValues("socket", c.socket)
	var delay time.Duration
	for {
		start := c.clock.Now()
		err := c.watch(ctx)
		c.remember(nil)
		if ctx.Err() != nil {
			return
		}
		verbosity := 4
		if delay == 0 || c.clock.Since(start) >= steadyAfter {
			verbosity, delay = 0, 0
		}
		logger.V(verbosity).Info("No health reports from xpumd; will keep trying", "reason", printable(err.Error(), maxMessage))
		delay = min(max(2*delay, firstDelay), maxDelay)
		select {
		case <-ctx.Done():
			return
		case <-c.clock.After(delay):
		}
	}
}

// watch follows one stream and returns why it ended. Each has a connection of its own, so that
// gRPC's backoff does not add to ours.
func (c *Client) watch(ctx context.Context) error {
	conn, err := grpc.NewClient("passthrough:///localhost",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", c.socket)
		}))
	if err != nil {
		return fmt.Errorf("connect: %w", err)
	}
	defer func() { _ = conn.Close() }()

	stream, err := deviceinfo.NewDeviceInfoClient(conn).WatchDeviceHealth(ctx, &deviceinfo.HealthRequest{})
	if err != nil {
		return fmt.Errorf("connect: %w", err)
	}
	for {
		response, err := stream.Recv()
		if err != nil {
			return fmt.Errorf("receive a report: %w", err)
		}
		c.remember(reportOf(response))
	}
}

func (c *Client) remember(next report) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last = next
}
