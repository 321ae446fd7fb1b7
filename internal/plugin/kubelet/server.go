// Package kubelet serves the kubelet's calls, tells it the health of devices, and asks it which pods have them.
package kubelet

import (
	"context"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	metadatav1alpha1 "k8s.io/dynamic-resource-allocation/api/metadata/v1alpha1"
	metadatav1beta1 "k8s.io/dynamic-resource-allocation/api/metadata/v1beta1"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	drapb "k8s.io/kubelet/pkg/apis/dra/v1"
	drapbv1beta1 "k8s.io/kubelet/pkg/apis/dra/v1beta1"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/async"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/inventory"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/metrics"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const (
	// The kubelet looks for new plugins every second.
	registrationTimeout = 10 * time.Second
	// lastCallsTimeout is short, because an old call may be waiting for one that the successor has.
	lastCallsTimeout = 10 * time.Second
	lastAnswerTime   = 50 * time.Millisecond
)

// GPUs is what the Server needs of a [node.Node].
type GPUs interface {
	Report() node.Report
	Prepare(context.Context, ledger.Claim) error
	Addresses(claimUID string) []string
}

// Server is the plugin's gRPC service. From Serve on the kubelet can register it, from Open on it
// unprepares, and from Start on it prepares too. Earlier calls wait.
type Server struct {
	Client kubernetes.Interface
	Clock  clock.Clock
	// PodUID may be empty.
	NodeName, PodUID              string
	DataDir, RegistryDir, CDIRoot string
	// DeviceMetadata has the files written in which KubeVirt finds a device's address.
	DeviceMetadata bool
	PrepareTimeout time.Duration
	Record         func(operation metrics.Operation, took time.Duration, err error)
	// Prepared hears of each claim that was prepared, and must not block.
	Prepared func(*resourceapi.ResourceClaim)
	// Fail hears why the kubelet cannot be served any more.
	Fail func(error)

	progress async.Value[progress]
	// Open sets these two, and Start the next two.
	gpus      GPUs
	unprepare func(ctx context.Context, claimUID string) error
	inventory func() (inventory.Status, <-chan struct{})
	state     func() (*v1alpha2.GpuAllocationState, <-chan struct{})
}

type progress struct {
	registered, opened, started bool
	// rejection says why the kubelet has refused the plugin, if it has.
	rejection string
	calls     int
}

func (s *Server) awaitStart(ctx context.Context) (started bool) {
	return s.progress.Await(ctx, func(p progress) bool { return p.started }) == nil
}

// Serve opens the sockets.
func (s *Server) Serve(ctx context.Context) (stop func(), err error) {
	helper, err := kubeletplugin.Start(ctx, s,
		kubeletplugin.DriverName(names.Driver),
		kubeletplugin.KubeClient(s.Client),
		kubeletplugin.GRPCInterceptor(s.noteRegistration),
		kubeletplugin.PluginDataDirectoryPath(s.DataDir),
		kubeletplugin.RegistrarDirectoryPath(s.RegistryDir),
		// Part of the UID keeps the sockets' paths within their limit under a long kubelet root.
		kubeletplugin.RollingUpdate(types.UID(fmt.Sprintf("%.8s", s.PodUID))),
		kubeletplugin.GRPCInterceptor(s.holdCalls),
		// A Prepare that waits must not block the Unprepare that it waits for.
		kubeletplugin.Serialize(false),
		// KubeVirt reads only v1alpha1.
		kubeletplugin.EnableDeviceMetadata(s.DeviceMetadata, []schema.GroupVersion{metadatav1beta1.SchemeGroupVersion, metadatav1alpha1.SchemeGroupVersion}),
		kubeletplugin.CDIDirectory(s.CDIRoot),
	)
	if err != nil {
		return nil, fmt.Errorf("serve the kubelet: %w; check the Helm value plugin.kubeletRoot", err)
	}
	return helper.Stop, nil
}

// Open lets the kubelet's calls through.
func (s *Server) Open(gpus GPUs, unprepare func(ctx context.Context, claimUID string) error) {
	s.gpus, s.unprepare = gpus, unprepare
	s.progress.Update(func(p *progress) { p.opened = true })
}

// Start lets claims be prepared, and gives the sources of the devices' health.
func (s *Server) Start(status func() (inventory.Status, <-chan struct{}), state func() (*v1alpha2.GpuAllocationState, <-chan struct{})) {
	s.inventory, s.state = status, state
	s.progress.Update(func(p *progress) { p.started = true })
}

// noteRegistration sees the kubelet's answer go by. The library has only a getter for it, which is
// not safe to call while it serves.
func (s *Server) noteRegistration(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	if answer, ok := request.(*registerapi.RegistrationStatus); ok {
		s.progress.Update(func(p *progress) {
			p.registered, p.rejection = p.registered || answer.GetPluginRegistered(), answer.GetError()
		})
	}
	return handle(ctx, request)
}

// Registered reports whether the kubelet has accepted the plugin.
func (s *Server) Registered() bool { return s.progress.Get().registered }

// AwaitRegistration returns once the kubelet has accepted the plugin, or ctx has ended. If that takes
// long, it calls overdue, whose context ends with the wait.
func (s *Server) AwaitRegistration(ctx context.Context, overdue func(ctx context.Context, rejection string)) {
	isRegistered := func(p progress) bool { return p.registered }
	waiting := async.During(ctx, func(ctx context.Context) error { return s.progress.Await(ctx, isRegistered) })
	if async.Pause(waiting, s.Clock, registrationTimeout) == nil {
		overdue(waiting, s.progress.Get().rejection)
	}
	<-waiting.Done()
}

// holdCalls keeps the kubelet's calls back until Open, and counts those that are under way.
func (s *Server) holdCalls(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	service, _, _ := strings.Cut(strings.TrimPrefix(info.FullMethod, "/"), "/")
	if service == drapb.DRAPlugin_ServiceDesc.ServiceName || service == drapbv1beta1.DRAPlugin_ServiceDesc.ServiceName {
		if err := s.progress.Await(ctx, func(p progress) bool { return p.opened }); err != nil {
			return nil, err
		}
		s.progress.Update(func(p *progress) { p.calls++ })
		defer s.progress.Update(func(p *progress) { p.calls-- })
	}
	return handle(ctx, request)
}

// FinishCalls returns once the calls that are under way have been answered, or have had their time.
func (s *Server) FinishCalls(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, lastCallsTimeout)
	defer cancel()
	if s.progress.Await(ctx, func(p progress) bool { return p.calls == 0 }) == nil {
		// The last answer has yet to reach the socket.
		<-s.Clock.After(lastAnswerTime)
	}
}
