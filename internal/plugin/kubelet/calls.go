package kubelet

import (
	"context"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	drapb "k8s.io/kubelet/pkg/apis/dra/v1"
	drapbv1beta1 "k8s.io/kubelet/pkg/apis/dra/v1beta1"
)

const (
	// lastCallsTimeout is short, because an old call may be waiting for one that the successor has.
	lastCallsTimeout = 10 * time.Second
	lastAnswerTime   = 50 * time.Millisecond
)

// holdCalls keeps the kubelet's calls back until Open, and counts those that are under way.
func (s *Server) holdCalls(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	service, _, _ := strings.Cut(strings.TrimPrefix(info.FullMethod, "/"), "/")
	if service == drapb.DRAPlugin_ServiceDesc.ServiceName || service == drapbv1beta1.DRAPlugin_ServiceDesc.ServiceName {
		if err := s.progress.Await(ctx, func(p progress) bool { return p.opened }); err != nil {
			return nil, err
		}
		s.calls.count(1)
		defer s.calls.count(-1)
	}
	return handle(ctx, request)
}

// calls knows when none is under way.
type calls struct {
	mu     sync.Mutex
	active int
	idle   chan struct{}
}

// count returns a channel that is closed when active drops to 0.
func (c *calls) count(change int) (idle <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.active == 0 {
		c.idle = make(chan struct{})
	}
	c.active += change
	if c.active == 0 {
		close(c.idle)
	}
	return c.idle
}

// FinishCalls returns once the calls that are under way have been answered, or have had their time.
func (s *Server) FinishCalls(ctx context.Context) {
	// This count marks the end of the calls that came before it.
	s.calls.count(1)
	select {
	case <-s.calls.count(-1):
		// The last answer has yet to reach the socket.
		<-s.Clock.After(lastAnswerTime)
	case <-s.Clock.After(lastCallsTimeout):
	case <-ctx.Done():
	}
}
