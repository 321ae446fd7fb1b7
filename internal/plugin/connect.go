package plugin

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
)

const (
	// connectTimeout ends a try that gets no answer at all.
	connectTimeout = 30 * time.Second
	firstRetry     = 100 * time.Millisecond
	// lastRetry is about how long the plugin takes to notice that the API server is back.
	lastRetry = 5 * time.Second
)

// persist repeats a step of the start until it succeeds or ctx ends, whatever the error: a restart
// would cure none, and a crash loop delays the recovery by minutes.
func (e *environment) persist(ctx context.Context, step func(context.Context) error) error {
	for delay := firstRetry; ; delay = min(2*delay, lastRetry) {
		try, cancel := context.WithTimeout(ctx, connectTimeout)
		err := step(try)
		if cancel(); ctx.Err() != nil {
			return context.Cause(ctx)
		}
		e.update(func(f *facts) { f.unreachable = err })
		if err == nil {
			return nil
		}
		klog.FromContext(ctx).Error(err, "Waiting for the API server")
		select {
		case <-e.Clock.After(delay):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// reach puts the Node and what the cluster supports on the board. It changes nothing.
func (e *environment) reach(ctx context.Context) error {
	self, err := e.Clients.Core.CoreV1().Nodes().Get(ctx, e.NodeName, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("get node: %w", err)
	}
	cluster, err := probeCluster(ctx, e.Clients.Core, e.NodeName)
	if err != nil {
		return err
	}
	cluster.features.VFIO, cluster.features.NoVFs, cluster.features.ConsumableShares = e.VFIO, e.NoVFs, e.ConsumableShares
	e.update(func(f *facts) { f.reached, f.cluster, f.nodeUID = true, cluster, self.UID })
	return nil
}

// connect returns once the node's ledger is on the board.
func (s allocationState) connect(ctx context.Context) error {
	if !s.awaitFacts(ctx, hasReached) {
		return context.Cause(ctx)
	}
	return s.persist(ctx, func(ctx context.Context) error { return s.open(ctx, "the plugin is starting") })
}
