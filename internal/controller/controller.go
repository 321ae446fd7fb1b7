// Package controller compiles the parameter objects and keeps the ledger of every node.
package controller

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/controller/admission"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/metrics"
	gpuinformers "github.com/intelgpudra/intel-gpu-dra/pkg/generated/informers/externalversions"
)

// name is that of the Lease, and the source of Events.
const name = names.Controller

// Config is what a Controller is made of.
type Config struct {
	Clients kube.Clients
	Clock   clock.WithTicker
	// Namespace holds the GpuAllocationStates and the Lease.
	Namespace string
	// Identity tells this replica from the others.
	Identity string
	// LeaseDuration is how long the others wait for a leader that has gone silent.
	LeaseDuration time.Duration
	// StrandedAfter is how long a GPU may stay held with no allocation before it is tainted.
	StrandedAfter time.Duration
	Webhook       Webhook
}

// Controller is one replica. All replicas keep their caches warm and admit claims; the leader does the rest.
type Controller struct {
	config Config
	synced atomic.Bool
	// leading is set while this replica leads.
	leading    atomic.Pointer[environment]
	registry   *prometheus.Registry
	operations metrics.Operations
}

// New returns a controller that has not started.
func New(config Config) *Controller {
	c := &Controller{config: config}
	c.registry, c.operations = metrics.New(c.collect, metrics.Reserve)
	return c
}

// Ready returns nil once this replica could lead.
func (c *Controller) Ready() error {
	if !c.synced.Load() {
		return errors.New("reading the cluster")
	}
	return nil
}

// Run works until ctx ends. It returns an error if it loses the lead.
func (c *Controller) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	if listener := c.config.Webhook.Listener; listener != nil {
		defer func() { _ = listener.Close() }()
	}
	clients := c.config.Clients
	core := informers.NewSharedInformerFactoryWithOptions(clients.Core, 0, informers.WithTransform(trim))
	gpus := gpuinformers.NewSharedInformerFactoryWithOptions(clients.GPU, 0, gpuinformers.WithTransform(dropManagedFields))
	states := gpuinformers.NewSharedInformerFactoryWithOptions(clients.GPU, 0, gpuinformers.WithTransform(dropManagedFields), gpuinformers.WithNamespace(c.config.Namespace))
	own := informers.NewSharedInformerFactoryWithOptions(clients.Core, 0, informers.WithNamespace(c.config.Namespace), informers.WithTweakListOptions(kube.Named(names.Quota)))
	env := environment{
		Config: c.config, resources: core.Resource().V1(), gpus: gpus.Gpu().V1alpha2(), states: states.Gpu().V1alpha2().GpuAllocationStates(),
		events: clients.Recorder(ctx, corev1.EventSource{Component: name}), operations: c.operations,
	}

	var podsErr, catalogErr error
	env.core = core.Core().V1()
	env.waitingPods, podsErr = newWaitingPodInformer(clients.Core)
	env.catalog, catalogErr = newCatalog(ctx, clients.Core)
	if err := errors.Join(podsErr, catalogErr); err != nil {
		return err
	}
	queues, serve, err := watchAll(env, own)
	for _, q := range queues {
		defer q.ShutDown()
	}
	if err != nil {
		return err
	}
	go env.waitingPods.RunWithContext(ctx)
	core.StartWithContext(ctx)
	own.StartWithContext(ctx)
	gpus.StartWithContext(ctx)
	states.StartWithContext(ctx)
	if errors.Join(core.WaitForCacheSyncWithContext(ctx).Err, own.WaitForCacheSyncWithContext(ctx).Err,
		gpus.WaitForCacheSyncWithContext(ctx).Err, states.WaitForCacheSyncWithContext(ctx).Err) != nil {
		return nil // The wait fails only when ctx ends.
	}
	c.synced.Store(true)

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return serve(ctx) })
	group.Go(func() error {
		return c.lead(ctx, func(ctx context.Context) {
			klog.FromContext(ctx).Info("Leading")
			c.leading.Store(&env)
			defer c.leading.Store(nil)
			var running sync.WaitGroup
			for _, q := range queues {
				running.Go(func() { q.run(ctx) })
			}
			running.Wait()
		})
	})
	return group.Wait()
}

// watchAll returns the leader's queues, and what every replica serves.
func watchAll(env environment, own informers.SharedInformerFactory) (queues []*queue, serve func(context.Context) error, err error) {
	for _, watch := range []func(environment) (*queue, error){watchClasses, watchParameters, watchLedgers, watchDevicePlugins} {
		q, err := watch(env)
		if queues = append(queues, q); err != nil {
			return queues, nil, err
		}
	}
	if env.Webhook.Listener == nil {
		return queues, func(context.Context) error { return nil }, nil
	}
	webhook, webhookErr := watchRegistration(env, own)
	quotas, quotaErr := watchQuotas(env, webhook)
	return append(queues, webhook.queue, quotas.queue), func(ctx context.Context) error {
		return admission.Serve(ctx, env.Webhook.Listener, webhook.certificate, quotas.admit)
	}, errors.Join(webhookErr, quotaErr)
}

// lead runs work while this replica holds the Lease. Writes to a ledger name the version that they
// were decided on, so a leader that has been deposed and does not know it can do no harm there.
func (c *Controller) lead(ctx context.Context, work func(context.Context)) error {
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Namespace: c.config.Namespace, Name: name},
			Client:     c.config.Clients.Core.CoordinationV1(),
			LockConfig: resourcelock.ResourceLockConfig{Identity: c.config.Identity},
		},
		LeaseDuration:   c.config.LeaseDuration,
		RenewDeadline:   c.config.LeaseDuration * 2 / 3,
		RetryPeriod:     c.config.LeaseDuration / 10,
		ReleaseOnCancel: true,
		Callbacks:       leaderelection.LeaderCallbacks{OnStartedLeading: work, OnStoppedLeading: func() {}},
	})
	if err != nil {
		return fmt.Errorf("elect a leader: %w", err)
	}
	elector.Run(ctx)
	if ctx.Err() == nil {
		return errors.New("lost the lead")
	}
	return nil
}

// trim keeps of a Node only the resources that a device plugin may serve.
func trim(object any) (any, error) {
	if node, isNode := object.(*corev1.Node); isNode {
		return &corev1.Node{ObjectMeta: kube.Identity(node), Status: corev1.NodeStatus{Allocatable: devicePluginResources(node)}}, nil
	}
	return dropManagedFields(object)
}

func dropManagedFields(object any) (any, error) {
	if accessor, err := meta.Accessor(object); err == nil {
		accessor.SetManagedFields(nil)
	}
	return object, nil
}
