package gpuhours

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/hours"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	"github.com/intelgpudra/intel-gpu-dra/internal/usageapi/usageclient"
	gpulisters "github.com/intelgpudra/intel-gpu-dra/pkg/generated/listers/gpu/v1alpha2"
)

const (
	// pausePerNode keeps the mean load on the API server the same in any large cluster: 1,000 nodes are asked every 5 minutes.
	pausePerNode = 300 * time.Millisecond
	askAtOnce    = 8
	// roundTimeout is within the life of a token.
	roundTimeout = 5 * time.Minute
)

// poller asks the plugins what their pods use. Where that fails, the time is booked and not measured.
type poller struct {
	clients   kube.Clients
	clock     clock.Clock
	namespace string
	states    gpulisters.GpuAllocationStateLister
	least     time.Duration

	mu sync.Mutex
	// readings is by node. Each round replaces it.
	readings map[string]hours.Readings
}

func (p *poller) last() map[string]hours.Readings {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.readings
}

func (p *poller) run(ctx context.Context) {
	for ctx.Err() == nil {
		busy := sets.New[string]()
		states, _ := p.states.List(labels.Everything())
		for _, state := range states {
			if len(state.Spec.PreparedClaims) > 0 {
				busy.Insert(state.Name)
			}
		}
		readings, err := p.ask(ctx, busy)
		if ctx.Err() != nil {
			return
		} else if err != nil {
			klog.FromContext(ctx).Error(err, "The use of GPUs is not measured")
		}
		p.mu.Lock()
		p.readings = readings
		p.mu.Unlock()
		select {
		case <-ctx.Done():
		case <-p.clock.After(max(p.least, time.Duration(busy.Len())*pausePerNode)):
		}
	}
}

func (p *poller) ask(ctx context.Context, nodes sets.Set[string]) (map[string]hours.Readings, error) {
	before, readings := p.last(), map[string]hours.Readings{}
	if nodes.Len() == 0 {
		return readings, nil
	}
	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	plugins, err := p.clients.Core.CoreV1().Pods(p.namespace).List(ctx, metav1.ListOptions{LabelSelector: usageclient.PluginSelector, ResourceVersion: "0"})
	if err != nil {
		return nil, fmt.Errorf("list the plugins: %w", err)
	}
	client, err := usageclient.New(ctx, p.clients.Core, p.namespace)
	if err != nil {
		return nil, err
	}
	var group errgroup.Group
	var mu sync.Mutex
	group.SetLimit(askAtOnce)
	for i := range plugins.Items {
		plugin := &plugins.Items[i]
		if node := plugin.Spec.NodeName; nodes.Has(node) {
			group.Go(func() error {
				// Measuring may be off, so a refusal is no fault.
				if report, err := client.Ask(ctx, plugin); err != nil {
					klog.FromContext(ctx).V(2).Info("A plugin has not told its pods' use", "node", node, "err", err)
				} else {
					mu.Lock()
					defer mu.Unlock()
					readings[node] = before[node].Next(report, p.clock.Now())
				}
				return nil
			})
		}
	}
	return readings, group.Wait()
}
