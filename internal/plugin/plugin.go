// Package plugin connects a node to the kubelet and to the API server.
package plugin

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"

	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/internal/turn"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	metadatav1alpha1 "k8s.io/dynamic-resource-allocation/api/metadata/v1alpha1"
	metadatav1beta1 "k8s.io/dynamic-resource-allocation/api/metadata/v1beta1"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	"k8s.io/klog/v2"

	"github.com/intelgpudra/intel-gpu-dra/internal/cdi"
	"github.com/intelgpudra/intel-gpu-dra/internal/checkpoint"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/node"
	"github.com/intelgpudra/intel-gpu-dra/internal/offer"
)

// Plugin is the kubelet plugin of one node.
type Plugin struct {
	config Config
	board  atomic.Pointer[board]
	// replaced is true while a newer plugin works in this one's place.
	replaced atomic.Bool
}

// New returns a plugin that has not started.
func New(config Config) *Plugin {
	return &Plugin{config: config}
}

// Ready returns nil once the kubelet has accepted the plugin.
func (p *Plugin) Ready() error {
	// Kubernetes would delete an old pod that is not ready before the new one is.
	if p.replaced.Load() {
		return nil
	}
	b := p.board.Load()
	if b == nil {
		return errors.New("starting")
	}
	switch current, _ := b.read(); {
	case !current.registered:
		return errors.New(notRegistered(p.config))
	case !current.opened:
		return errors.New("starting")
	}
	return nil
}

// environment is what the plugin's goroutines share.
type environment struct {
	Config
	*board
	// gpus is set once calls are let through.
	gpus  *node.Node
	calls *calls
	// event raises an Event on the Node, and logs it.
	event func(eventType, reason, message string)
}

// Run serves until ctx ends. Stopping changes no hardware and leaves the offers published. If a newer
// plugin takes over and then fails, this one steps in again.
func (p *Plugin) Run(ctx context.Context) error {
	if err := p.config.validate(); err != nil {
		return err
	}
	for {
		if err := p.runOnce(ctx); !errors.Is(err, errReplaced) {
			return err
		}
		klog.FromContext(ctx).Info("A newer plugin has taken over")
		p.replaced.Store(true)
		if err := p.config.meetingPlace().AwaitVacancy(ctx); err != nil && ctx.Err() == nil {
			return err
		} else if ctx.Err() != nil {
			return nil
		}
	}
}

func (p *Plugin) runOnce(ctx context.Context) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	err := p.run(ctx, fail)
	if cause := context.Cause(ctx); errors.Is(cause, errFatal) {
		return cause
	} else if cause != nil {
		return nil
	}
	return err
}

func (p *Plugin) run(ctx context.Context, fail context.CancelCauseFunc) error {
	env, self, err := connect(ctx, p.config)
	if err != nil {
		return err
	}
	if err := env.awaitRival(ctx); err != nil {
		return err
	}
	helper, err := serve(ctx, env, self, fail)
	if err != nil {
		return err
	}
	p.board.Store(env.board)
	go env.awaitRegistration(ctx, helper)
	held, err := env.meetingPlace().Take(ctx, func() bool { current, _ := env.read(); return current.registered })
	if err != nil {
		helper.Stop()
		return err
	}
	defer held.End()
	defer helper.Stop()
	env.removeDeadSockets(ctx)

	state, err := openState(ctx, env, self)
	if err != nil {
		return err
	}
	rules, err := watchSettings(ctx, env)
	if err != nil {
		return err
	}
	if err := env.openNode(rules.current(), held); err != nil {
		return err
	}
	if err := state.watch(ctx); err != nil {
		return err
	}
	scanner := newScanner(ctx, env, rules)
	close(env.calls.opened)
	env.update(func(f *facts) { f.opened = true })
	p.replaced.Store(false)

	// A scan can hang on a sick GPU, so shutdown does not wait for it.
	go scanner.run(ctx)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { env.gpus.Run(ctx); return nil })
	group.Go(func() error { return env.giveWay(ctx, held) })
	group.Go(func() error { env.drainOnRequest(ctx); return nil })
	group.Go(func() error { state.keepCurrent(ctx); return nil })
	group.Go(func() error {
		// Pods that came for offers which the kubelet cannot have prepared would hang.
		if !env.awaitFacts(ctx, func(f facts) bool { return f.registered }) {
			return nil
		}
		klog.FromContext(ctx).Info("Serving", "node", env.NodeName)
		return env.publish(ctx, helper)
	})
	return group.Wait()
}

func connect(ctx context.Context, c Config) (*environment, *corev1.Node, error) {
	self, err := c.Clients.Core.CoreV1().Nodes().Get(ctx, c.NodeName, metav1.GetOptions{})
	if err != nil {
		return nil, nil, fmt.Errorf("get node: %w", err)
	}
	cluster, err := probeCluster(ctx, c.Clients.Core, c.NodeName)
	if err != nil {
		return nil, nil, err
	}
	cluster.features.VFIO, cluster.features.NoVFs = c.VFIO, c.NoVFs
	recorder := c.Clients.Recorder(ctx, corev1.EventSource{Component: names.Driver, Host: c.NodeName})
	event := func(eventType, reason, message string) {
		klog.FromContext(ctx).Info("Event", "type", eventType, "reason", reason, "message", message)
		recorder.Event(self, eventType, reason, message)
	}
	warn := func(reason, message string) { event(corev1.EventTypeWarning, reason, message) }
	return &environment{
		Config: c, event: event, calls: &calls{opened: make(chan struct{})},
		board: &board{warn: warn, facts: facts{cluster: cluster}, changed: make(chan struct{})},
	}, self, nil
}

func (e *environment) openNode(rules offer.Rules, held *turn.Turn) error {
	hook, byPath := filepath.Join(e.dataDir(), "cdi-hook"), e.ByPath
	if e.ByPath == cdi.Links {
		if err := cdi.InstallHook(e.HookProgram, hook); errors.Is(err, syscall.ENOSPC) {
			e.warn(node.ReasonSpecNotWritten, fmt.Sprintf("Until the plugin restarts, /dev/dri/by-path has nodes in place of links: %v", err))
			byPath = cdi.Nodes
		} else if err != nil {
			return err
		}
	}
	specs, err := cdi.Open(e.CDIRoot, byPath, hook)
	if err != nil {
		return fmt.Errorf("%w; check the Helm value plugin.cdiRoot", err)
	}
	current, _ := e.read()
	e.gpus, err = node.Open(fenced(node.Config{
		Machine: e.Machine, BootID: e.BootID, Store: checkpoint.In(e.dataDir()).WithSpareIn(e.CDIRoot), Specs: specs, Clock: e.Clock,
		Offers: rules, Features: current.cluster.features, Linger: e.Linger, Warn: e.warn,
	}, held), current.state.Spec)
	return err
}

func serve(ctx context.Context, env *environment, self *corev1.Node, fail context.CancelCauseFunc) (*kubeletplugin.Helper, error) {
	if err := os.MkdirAll(env.dataDir(), 0o750); err != nil {
		return nil, fmt.Errorf("%w; check the Helm value plugin.kubeletRoot", err)
	}
	helper, err := kubeletplugin.Start(ctx, &service{environment: env, injection: newInjectionCheck(ctx, env), fail: fail},
		kubeletplugin.DriverName(names.Driver),
		kubeletplugin.KubeClient(env.Clients.Core),
		kubeletplugin.NodeName(env.NodeName),
		kubeletplugin.NodeUID(self.UID),
		kubeletplugin.PluginDataDirectoryPath(env.dataDir()),
		kubeletplugin.RegistrarDirectoryPath(env.registryDir()),
		// Part of the UID keeps the sockets' paths within their limit under a long kubelet root.
		kubeletplugin.RollingUpdate(types.UID(fmt.Sprintf("%.8s", env.PodUID))),
		kubeletplugin.GRPCInterceptor(env.calls.intercept),
		// A Prepare that waits must not block the Unprepare that it waits for.
		kubeletplugin.Serialize(false),
		// KubeVirt finds a device's address in these files, and reads only v1alpha1.
		kubeletplugin.EnableDeviceMetadata(env.VFIO, []schema.GroupVersion{metadatav1beta1.SchemeGroupVersion, metadatav1alpha1.SchemeGroupVersion}),
		kubeletplugin.CDIDirectory(env.CDIRoot),
	)
	if err != nil {
		return nil, fmt.Errorf("serve the kubelet: %w; check the Helm value plugin.kubeletRoot", err)
	}
	return helper, nil
}
