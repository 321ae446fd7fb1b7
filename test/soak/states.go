package main

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/test/soak/observer"
)

const rewatchAfter = 100 * time.Millisecond

// watchStates shows the observer each change of a GpuAllocationState. An informer would back off after the API
// server's death, and miss a hold.
func (c *cluster) watchStates(ctx context.Context, watcher *observer.Observer) {
	client := c.gpu.GpuV1alpha2().GpuAllocationStates(driverNamespace)
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		list, err := client.List(ctx, metav1.ListOptions{})
		if err != nil {
			return
		}
		byNode := map[string]*v1alpha2.GpuAllocationState{}
		for _, state := range list.Items {
			byNode[state.Name] = &state
		}
		watcher.ObserveStates(byNode, time.Now())

		changes, err := client.Watch(ctx, metav1.ListOptions{ResourceVersion: list.ResourceVersion})
		if err != nil {
			return
		}
		defer changes.Stop()
		for change := range changes.ResultChan() {
			state, isState := change.Object.(*v1alpha2.GpuAllocationState)
			if !isState {
				return
			}
			byNode[state.Name] = state
			if change.Type == watch.Deleted {
				delete(byNode, state.Name)
			}
			watcher.ObserveStates(byNode, time.Now())
		}
	}, rewatchAfter)
}
