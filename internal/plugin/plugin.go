// Package plugin connects a node to the kubelet and to the API server.
package plugin

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/cdi"
	"github.com/intelgpudra/intel-gpu-dra/internal/checkpoint"
	"github.com/intelgpudra/intel-gpu-dra/internal/drm"
	"github.com/intelgpudra/intel-gpu-dra/internal/kube"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/node"
	"github.com/intelgpudra/intel-gpu-dra/internal/offer"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// Config is what a Plugin is made of.
type Config struct {
	Clients kube.Clients
	Clock   clock.Clock
	Machine drm.Machine
	BootID  string

	NodeName string
	// Namespace holds the GpuAllocationState.
	Namespace string
	// KubeletRoot must be the same path here and on the host.
	KubeletRoot string
	CDIRoot     string
	ByPath      cdi.ByPath
	// HookProgram is the cdi-hook to install, if ByPath is cdi.Links.
	HookProgram string

	Offers offer.Config
	// Linger is how long a GPU keeps its VFs after their last claim.
	Linger time.Duration
	// RescanInterval is how often the machine is read.
	RescanInterval time.Duration
	// RetireAfter is how long a retired offer stays after its last claim, for allocations that the
	// scheduler made before it saw the taint.
	RetireAfter time.Duration
	// PrepareTimeout must be below the kubelet's 45 s, so that our reason reaches the pod's Events.
	PrepareTimeout time.Duration
}

const (
	kubeletTimeout = 45 * time.Second
	// maxVFCounts leaves room for retired offers within the 32 that a GpuAllocationState lists per GPU.
	maxVFCounts = 8
)

func (c Config) validate() error {
	switch {
	case c.PrepareTimeout <= 0 || c.PrepareTimeout >= kubeletTimeout:
		return fmt.Errorf("the prepare timeout is %s; it must be above 0 and below the kubelet's %s", c.PrepareTimeout, kubeletTimeout)
	case c.RescanInterval <= 0:
		return fmt.Errorf("the rescan interval is %s; it must be above 0", c.RescanInterval)
	case len(c.Offers.VFCounts) > maxVFCounts || slices.ContainsFunc(c.Offers.VFCounts, func(count int) bool { return count < 1 }):
		return fmt.Errorf("the VF counts must be at most %d positive numbers", maxVFCounts)
	}
	return nil
}

// Plugin is the kubelet plugin of one node.
type Plugin struct {
	config Config
	helper atomic.Pointer[kubeletplugin.Helper]
}

// New returns a plugin that has not started.
func New(config Config) *Plugin {
	return &Plugin{config: config}
}

// Ready returns nil once the kubelet has accepted the plugin.
func (p *Plugin) Ready() error {
	helper := p.helper.Load()
	if helper == nil {
		return errors.New("starting")
	}
	if status := helper.RegistrationStatus(); !status.GetPluginRegistered() {
		return fmt.Errorf("the kubelet has not registered the plugin; is %s its root directory? %s", p.config.KubeletRoot, status.GetError())
	}
	return nil
}

// Run serves until ctx ends. Stopping changes no hardware and leaves the offers published.
func (p *Plugin) Run(ctx context.Context) error {
	c := p.config
	if err := c.validate(); err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	self, err := c.Clients.Core.CoreV1().Nodes().Get(ctx, c.NodeName, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("get node: %w", err)
	}
	cluster, err := probeCluster(ctx, c.Clients.Core, c.NodeName)
	if err != nil {
		return err
	}
	state, err := openState(ctx, c, self, cluster)
	if err != nil {
		return err
	}
	recorder := c.Clients.Recorder(ctx, corev1.EventSource{Component: names.Driver, Host: c.NodeName})
	gpus, err := p.openNode(state.current().Spec, cluster.features, warnOn(recorder, self))
	if err != nil {
		return err
	}
	if err := state.watch(ctx, gpus); err != nil {
		return err
	}

	helper, err := kubeletplugin.Start(ctx, &service{node: gpus, nodeName: c.NodeName, timeout: c.PrepareTimeout, fail: fail},
		kubeletplugin.DriverName(names.Driver),
		kubeletplugin.KubeClient(c.Clients.Core),
		kubeletplugin.NodeName(c.NodeName),
		kubeletplugin.NodeUID(self.UID),
		kubeletplugin.PluginDataDirectoryPath(p.dataDir()),
		kubeletplugin.RegistrarDirectoryPath(filepath.Join(c.KubeletRoot, "plugins_registry")),
		// A Prepare that waits must not block the Unprepare that it waits for.
		kubeletplugin.Serialize(false),
		kubeletplugin.HealthService(false),
	)
	if err != nil {
		return fmt.Errorf("serve the kubelet: %w", err)
	}
	defer helper.Stop()
	p.helper.Store(helper)
	klog.FromContext(ctx).Info("Serving", "node", c.NodeName, "summary", summary(gpus.Report(), cluster))

	// A scan can hang on a sick GPU, so shutdown does not wait for it.
	go newScanner(c, gpus).run(ctx)
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { gpus.Run(running); return nil })
	group.Go(func() error { state.keepCurrent(running, gpus); return nil })
	group.Go(func() error { return publish(running, helper, gpus, state, c, cluster.features) })
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	if cause := context.Cause(ctx); errors.Is(cause, errFatal) {
		return cause
	}
	return nil
}

func (p *Plugin) dataDir() string {
	return filepath.Join(p.config.KubeletRoot, "plugins", names.Driver)
}

func (p *Plugin) openNode(ledger v1alpha2.GpuAllocationStateSpec, features offer.Features, warn func(reason, message string)) (*node.Node, error) {
	c := p.config
	if err := os.MkdirAll(p.dataDir(), 0o750); err != nil {
		return nil, err
	}
	hook := filepath.Join(p.dataDir(), "cdi-hook")
	if c.ByPath == cdi.Links {
		if err := cdi.InstallHook(c.HookProgram, hook); err != nil {
			return nil, err
		}
	}
	specs, err := cdi.Open(c.CDIRoot, c.ByPath, hook)
	if err != nil {
		return nil, err
	}
	return node.Open(node.Config{
		Machine: c.Machine, BootID: c.BootID, Store: checkpoint.In(p.dataDir()), Specs: specs, Clock: c.Clock,
		Offers: c.Offers, Features: features, Linger: c.Linger, Warn: warn,
	}, ledger)
}

func warnOn(recorder record.EventRecorder, self *corev1.Node) func(reason, message string) {
	return func(reason, message string) { recorder.Event(self, corev1.EventTypeWarning, reason, message) }
}
