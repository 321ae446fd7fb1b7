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

// connect puts what the cluster supports and the node's ledger on the board. It tries until ctx ends,
// whatever the error: a restart would cure none, and a crash loop delays the recovery by minutes.
func (e *environment) connect(ctx context.Context, state allocationState) error {
	for delay := firstRetry; ; delay = min(2*delay, lastRetry) {
		err := e.tryConnect(ctx, state)
		if ctx.Err() != nil {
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

func (e *environment) tryConnect(ctx context.Context, state allocationState) error {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	self, err := e.Clients.Core.CoreV1().Nodes().Get(ctx, e.NodeName, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("get node: %w", err)
	}
	cluster, err := probeCluster(ctx, e.Clients.Core, e.NodeName)
	if err != nil {
		return err
	}
	cluster.features.VFIO = e.VFIO
	e.update(func(f *facts) { f.cluster = cluster })
	return state.open(ctx, self.UID)
}
