// Package plugin connects a node to the kubelet and to the API server.
package plugin

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"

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
}

// New returns a plugin that has not started.
func New(config Config) *Plugin {
	return &Plugin{config: config}
}

// Ready returns nil once the kubelet has accepted the plugin.
func (p *Plugin) Ready() error {
	b := p.board.Load()
	if b == nil {
		return errors.New("starting")
	}
	if current, _ := b.read(); !current.registered {
		return errors.New(notRegistered(p.config))
	}
	return nil
}

// environment is what the plugin's goroutines share.
type environment struct {
	Config
	*board
	gpus *node.Node
	// event raises an Event on the Node, and logs it.
	event func(eventType, reason, message string)
}

// Run serves until ctx ends. Stopping changes no hardware and leaves the offers published.
func (p *Plugin) Run(ctx context.Context) error {
	if err := p.config.validate(); err != nil {
		return err
	}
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
	state, err := openState(ctx, env, self)
	if err != nil {
		return err
	}
	rules, err := watchSettings(ctx, env)
	if err != nil {
		return err
	}
	if err := env.openNode(rules.current()); err != nil {
		return err
	}
	if err := state.watch(ctx); err != nil {
		return err
	}
	scanner := newScanner(ctx, env, rules)
	helper, err := serve(ctx, env, self, fail)
	if err != nil {
		return err
	}
	defer helper.Stop()
	p.board.Store(env.board)

	// A scan can hang on a sick GPU, so shutdown does not wait for it.
	go scanner.run(ctx)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { env.gpus.Run(ctx); return nil })
	group.Go(func() error { state.keepCurrent(ctx); return nil })
	group.Go(func() error {
		// Pods that came for offers which the kubelet cannot have prepared would hang.
		if !env.awaitRegistration(ctx, helper) {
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
	cluster.features.VFIO = c.VFIO
	recorder := c.Clients.Recorder(ctx, corev1.EventSource{Component: names.Driver, Host: c.NodeName})
	event := func(eventType, reason, message string) {
		klog.FromContext(ctx).Info("Event", "type", eventType, "reason", reason, "message", message)
		recorder.Event(self, eventType, reason, message)
	}
	warn := func(reason, message string) { event(corev1.EventTypeWarning, reason, message) }
	return &environment{Config: c, event: event, board: &board{warn: warn, facts: facts{cluster: cluster}, changed: make(chan struct{})}}, self, nil
}

func (e *environment) openNode(rules offer.Rules) error {
	if err := os.MkdirAll(e.dataDir(), 0o750); err != nil {
		return fmt.Errorf("%w; check the Helm value plugin.kubeletRoot", err)
	}
	hook := filepath.Join(e.dataDir(), "cdi-hook")
	if e.ByPath == cdi.Links {
		if err := cdi.InstallHook(e.HookProgram, hook); err != nil {
			return err
		}
	}
	specs, err := cdi.Open(e.CDIRoot, e.ByPath, hook)
	if err != nil {
		return fmt.Errorf("%w; check the Helm value plugin.cdiRoot", err)
	}
	current, _ := e.read()
	e.gpus, err = node.Open(node.Config{
		Machine: e.Machine, BootID: e.BootID, Store: checkpoint.In(e.dataDir()), Specs: specs, Clock: e.Clock,
		Offers: rules, Features: current.cluster.features, Linger: e.Linger, Warn: e.warn,
	}, current.state.Spec)
	return err
}

func serve(ctx context.Context, env *environment, self *corev1.Node, fail context.CancelCauseFunc) (*kubeletplugin.Helper, error) {
	helper, err := kubeletplugin.Start(ctx, &service{environment: env, injection: newInjectionCheck(ctx, env), fail: fail},
		kubeletplugin.DriverName(names.Driver),
		kubeletplugin.KubeClient(env.Clients.Core),
		kubeletplugin.NodeName(env.NodeName),
		kubeletplugin.NodeUID(self.UID),
		kubeletplugin.PluginDataDirectoryPath(env.dataDir()),
		kubeletplugin.RegistrarDirectoryPath(filepath.Join(env.KubeletRoot, "plugins_registry")),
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
