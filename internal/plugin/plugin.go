// Package plugin connects a node to the kubelet and to the API server.
package plugin

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	metadatav1alpha1 "k8s.io/dynamic-resource-allocation/api/metadata/v1alpha1"
	metadatav1beta1 "k8s.io/dynamic-resource-allocation/api/metadata/v1beta1"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	"k8s.io/klog/v2"

	"github.com/intelgpudra/intel-gpu-dra/internal/cdi"
	"github.com/intelgpudra/intel-gpu-dra/internal/checkpoint"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/node"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// Plugin is the kubelet plugin of one node.
type Plugin struct {
	config Config
	board  *board
}

// New returns a plugin that has not started.
func New(config Config) *Plugin {
	return &Plugin{config: config, board: &board{changed: make(chan struct{})}}
}

// Ready returns nil once the plugin has reached the API server, and the kubelet has accepted it.
func (p *Plugin) Ready() error {
	switch current, _ := p.board.read(); {
	case current.unreachable != nil:
		return fmt.Errorf("waiting for the API server: %w", current.unreachable)
	case !current.started:
		return errors.New("starting")
	case !current.registered:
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
	env := p.newEnvironment(ctx)
	state := allocationState{env}
	connect := sync.OnceValue(func() error { return env.connect(ctx, state) })
	store := &store{File: checkpoint.In(env.dataDir())}
	defer store.close()

	// With a checkpoint, pods can end while the API server is away. Without one, only the ledger
	// knows what they hold.
	if _, err := store.Load(); err != nil {
		if err := connect(); err != nil {
			return err
		}
	}
	if err := untilDone(ctx, func() error { return env.openNode(store) }); err != nil {
		return err
	}
	helper, err := serve(ctx, env, fail)
	if err != nil {
		return err
	}
	defer helper.Stop()

	if err := connect(); err != nil {
		return err
	}
	rules, err := watchSettings(ctx, env)
	if err != nil {
		return err
	}
	if err := state.watch(ctx); err != nil {
		return err
	}
	if err := newScanner(ctx, env, rules).start(ctx); err != nil {
		return err
	}
	env.update(func(f *facts) { f.started = true })

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { env.gpus.Run(ctx); return nil })
	group.Go(func() error { state.keepCurrent(ctx); return nil })
	group.Go(func() error {
		// Pods that came for offers which the kubelet cannot have prepared would hang.
		if !env.awaitRegistration(ctx) {
			return nil
		}
		klog.FromContext(ctx).Info("Serving", "node", env.NodeName)
		return env.publish(ctx)
	})
	return group.Wait()
}

// untilDone does not wait for work beyond the end of ctx. A read of sysfs can hang behind a write
// that hangs, and nothing interrupts it.
func untilDone(ctx context.Context, work func() error) error {
	result := make(chan error, 1)
	go func() { result <- work() }()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (p *Plugin) newEnvironment(ctx context.Context) *environment {
	c := p.config
	recorder := c.Clients.Recorder(ctx, corev1.EventSource{Component: names.Driver, Host: c.NodeName})
	// As in the kubelet's Events, the name stands for the UID, which is not known yet and may change.
	self := &corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: c.NodeName, UID: types.UID(c.NodeName)}
	return &environment{Config: c, board: p.board, event: func(eventType, reason, message string) {
		klog.FromContext(ctx).Info("Event", "type", eventType, "reason", reason, "message", message)
		recorder.Event(self, eventType, reason, message)
	}}
}

func (e *environment) warn(reason, message string) {
	e.event(corev1.EventTypeWarning, reason, message)
}

// openNode leaves the offers as they were, until the scanner has the admin's rules.
func (e *environment) openNode(store node.Store) error {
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
	var ledger v1alpha2.GpuAllocationStateSpec
	if current, _ := e.read(); current.state != nil {
		ledger = current.state.Spec
	}
	e.gpus, err = node.Open(node.Config{
		Machine: e.Machine, BootID: e.BootID, Store: store, Specs: specs, Clock: e.Clock,
		Linger: e.Linger, Warn: e.warn,
	}, ledger)
	return err
}

func serve(ctx context.Context, env *environment, fail context.CancelCauseFunc) (*kubeletplugin.Helper, error) {
	helper, err := kubeletplugin.Start(ctx, &service{environment: env, injection: newInjectionCheck(ctx, env), fail: fail},
		kubeletplugin.DriverName(names.Driver),
		kubeletplugin.KubeClient(env.Clients.Core),
		kubeletplugin.GRPCInterceptor(env.noteRegistration),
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
