// Package plugin connects a node to the kubelet and to the API server.
package plugin

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/cdi"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/turn"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/metrics"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// Plugin is the kubelet plugin of one node.
type Plugin struct {
	config Config
	board  atomic.Pointer[board]
	// replaced is true while a newer plugin works in this one's place.
	replaced atomic.Bool

	registry   *prometheus.Registry
	operations metrics.Operations
}

// New returns a plugin that has not started.
func New(config Config) *Plugin {
	p := &Plugin{config: config}
	p.registry, p.operations = metrics.New(p.collect, metrics.Provision, metrics.Prepare, metrics.Unprepare)
	return p
}

// Ready returns nil once the plugin has reached the API server, and the kubelet has accepted it.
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
	case current.unreachable != nil:
		return fmt.Errorf("waiting for the API server: %w", current.unreachable)
	case !current.registered:
		return errors.New(notRegistered(p.config))
	case !current.started:
		return errors.New("starting")
	}
	return nil
}

// Run serves until ctx ends. Stopping changes no hardware and leaves the offers published. If a newer
// plugin takes over and then fails, this one steps in again.
func (p *Plugin) Run(ctx context.Context) error {
	if err := p.config.validate(); err != nil {
		return err
	}
	for ctx.Err() == nil {
		if err := p.runOnce(ctx); !errors.Is(err, errReplaced) {
			return err
		}
		klog.FromContext(ctx).Info("A newer plugin has taken over")
		p.replaced.Store(true)
		if err := p.config.meetingPlace().AwaitVacancy(ctx); err != nil && ctx.Err() == nil {
			return err
		}
	}
	return nil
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
	env := newEnvironment(ctx, p.config)
	env.operations = p.operations
	if err := os.MkdirAll(env.dataDir(), 0o750); err != nil {
		return fmt.Errorf("%w; check the Helm value plugin.kubeletRoot", err)
	}
	p.board.Store(env.board)
	go func() { _ = env.persist(ctx, env.reach) }()
	if err := env.awaitNeed(ctx); err != nil {
		return err
	}
	if err := env.watchPods(ctx); err != nil {
		return err
	}
	if err := env.awaitRival(ctx); err != nil {
		return err
	}
	helper, err := serve(ctx, env, fail)
	if err != nil {
		return err
	}
	// Under a wrong kubelet root, the checkpoint would know nothing of the claims that are running.
	env.awaitRegistration(ctx)
	held, err := env.meetingPlace().Take(ctx)
	if err != nil {
		helper.Stop()
		return err
	}
	defer held.End()
	defer helper.Stop()
	env.removeDeadSockets(ctx)

	// A successor need not wait for a start that is stuck.
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return env.giveWay(ctx, held) })
	group.Go(func() error {
		if err := env.start(ctx, held); err != nil {
			return err
		}
		p.replaced.Store(false)
		return env.work(ctx)
	})
	return group.Wait()
}

// start lets the kubelet's calls through as soon as it can, and then learns the rest.
func (e *environment) start(ctx context.Context, held *turn.Turn) error {
	state := allocationState{e}
	connect := sync.OnceValue(func() error { return state.connect(ctx) })
	// With a checkpoint, pods can end while the API server is away. Without one, only the ledger
	// knows what they hold.
	_, lost := e.checkpoint().Load()
	if _, spareLost := e.checkpoint().LoadSpare(); lost != nil && spareLost != nil {
		if err := connect(); err != nil {
			return err
		}
	}
	if err := untilDone(ctx, func() error { return e.openNode(held) }); err != nil {
		return err
	}
	e.orphans.start(sets.KeySet(e.gpus.Report().Prepared))
	close(e.calls.opened)

	if err := connect(); err != nil {
		return err
	}
	rules, err := watchSettings(ctx, e)
	if err != nil {
		return err
	}
	if err := state.watch(ctx); err != nil {
		return err
	}
	health := watchHealth(ctx, e, held)
	// A GPU that was dismissed while no plugin ran is not to be announced again.
	current, _ := e.read()
	e.taints = newTaintKeeper(e.Config, e.gpus, held)
	e.taints.follow(ctx, current)
	if err := newScanner(ctx, e, rules, health).start(ctx); err != nil {
		return err
	}
	e.update(func(f *facts) { f.started = true })
	return nil
}

func (e *environment) work(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	if e.NRISocket != "" {
		group.Go(func() error { e.enforceLimits(ctx); return nil })
	}
	if e.Usage.Interval > 0 {
		group.Go(func() error { e.followUsage(ctx); return nil })
	}
	group.Go(func() error { e.gpus.Run(ctx); return nil })
	group.Go(func() error { e.drainOnRequest(ctx); return nil })
	group.Go(func() error { allocationState{e}.keepCurrent(ctx); return nil })
	group.Go(func() error { e.followUses(ctx); return nil })
	group.Go(func() error { return e.publish(ctx) })
	// The start leaves garbage that an idle plugin would keep for minutes.
	debug.FreeOSMemory()
	klog.FromContext(ctx).Info("Serving", "node", e.NodeName)
	return group.Wait()
}

// openNode leaves the offers as they were, until the scanner has the admin's rules.
func (e *environment) openNode(held *turn.Turn) error {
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
	specs.HostDevfsRoot = e.HostDevfsRoot
	var ledger v1alpha2.GpuAllocationStateSpec
	if current, _ := e.read(); current.state != nil {
		ledger = current.state.Spec
	}
	e.gpus, err = node.Open(fenced(node.Config{
		Machine: e.Machine, BootID: e.BootID, Store: e.checkpoint(), Specs: specs, Clock: e.Clock,
		Linger: e.Linger, RunsSince: e.runsSince, Warn: e.warn,
		Provisioned: func(took time.Duration, err error) { e.operations.Record(metrics.Provision, took, err) },
	}, held), ledger)
	return err
}
