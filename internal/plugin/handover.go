package plugin

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"google.golang.org/grpc"
	drapb "k8s.io/kubelet/pkg/apis/dra/v1"
	drapbv1beta1 "k8s.io/kubelet/pkg/apis/dra/v1beta1"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/turn"
)

// A new plugin registers with the kubelet while the old one still works. The kubelet calls the
// newest, and those calls wait while the old one finishes its own and gives way. So no call fails,
// and the kubelet never has cause to wipe the node's slices.

const (
	// lastCallsTimeout is short, because an old call may be waiting for one that the successor has.
	lastCallsTimeout = 10 * time.Second
	lastAnswerTime   = 50 * time.Millisecond
	rivalPoll        = time.Second

	reasonRivalDriver = "OtherDriverRunning"
)

var errReplaced = errors.New("a newer plugin has taken over")

// calls holds the kubelet's calls back until the node is open, and knows when none is under way.
type calls struct {
	opened chan struct{}

	mu     sync.Mutex
	active int
	// idle is closed when active drops to 0.
	idle chan struct{}
}

func (c *calls) awaitOpen(ctx context.Context) error {
	select {
	case <-c.opened:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (c *calls) intercept(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	service, _, _ := strings.Cut(strings.TrimPrefix(info.FullMethod, "/"), "/")
	if service == drapb.DRAPlugin_ServiceDesc.ServiceName || service == drapbv1beta1.DRAPlugin_ServiceDesc.ServiceName {
		if err := c.awaitOpen(ctx); err != nil {
			return nil, err
		}
		c.count(1)
		defer c.count(-1)
	}
	return handle(ctx, request)
}

func (c *calls) count(change int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.active == 0 {
		c.idle = make(chan struct{})
	}
	if c.active += change; c.active == 0 {
		close(c.idle)
	}
}

// giveWay returns errReplaced once a successor has asked for the turn and the last calls are over.
func (e *environment) giveWay(ctx context.Context, held *turn.Turn) error {
	if err := held.AwaitSuccessor(ctx); err != nil {
		return err
	}
	// This count marks the end of the calls that came before it.
	e.calls.count(1)
	e.calls.mu.Lock()
	idle := e.calls.idle
	e.calls.mu.Unlock()
	e.calls.count(-1)
	select {
	case <-idle:
		// The last answer has yet to reach the socket.
		<-e.Clock.After(lastAnswerTime)
	case <-e.Clock.After(lastCallsTimeout):
	case <-ctx.Done():
	}
	return errReplaced
}

// awaitNeed keeps a plugin that cannot reach the API server from replacing one that is at work. If
// none is, it is still better than nothing.
func (e *environment) awaitNeed(ctx context.Context) error {
	unreached, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		e.awaitFacts(unreached, hasReached)
		cancel()
	}()
	if err := e.meetingPlace().AwaitVacancy(unreached); unreached.Err() == nil {
		return err
	}
	return context.Cause(ctx)
}

// awaitRival waits for the end of a plugin that does not take turns, such as that of Intel's driver.
func (e *environment) awaitRival(ctx context.Context) error {
	socket := filepath.Join(e.dataDir(), "dra.sock")
	for warned := false; dial(ctx, socket) == nil; warned = true {
		if !warned {
			e.warn(reasonRivalDriver, "Another plugin of driver "+names.Driver+" is serving "+socket+"; uninstall it, and this one takes over its claims")
		}
		select {
		case <-e.Clock.After(rivalPoll):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// removeDeadSockets clears what killed plugins have left, which the kubelet would try for ever.
func (e *environment) removeDeadSockets(ctx context.Context) {
	for dir, pattern := range map[string]string{e.dataDir(): "dra*.sock", e.registryDir(): names.Driver + "-*reg.sock"} {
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
