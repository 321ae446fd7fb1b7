package plugin

import (
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/fdinfo"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/metrics"
)

// environment is what the plugin's goroutines share.
type environment struct {
	Config
	*board
	// gpus is set once calls are let through.
	gpus *node.Node
	// taints is set once the plugin has started.
	taints     *taintKeeper
	calls      *calls
	pods       nodePods
	orphans    orphans
	operations metrics.Operations
	recorder   record.EventRecorder
	// event raises an Event on the Node, and logs it.
	event func(eventType, reason, message string)
}

func newEnvironment(ctx context.Context, c Config) *environment {
	recorder := c.Clients.Recorder(ctx, corev1.EventSource{Component: names.Driver, Host: c.NodeName})
	// As in the kubelet's Events, the name stands for the UID, which is not known yet and may change.
	self := &corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: c.NodeName, UID: types.UID(c.NodeName)}
	event := func(eventType, reason, message string) {
		klog.FromContext(ctx).Info("Event", "type", eventType, "reason", reason, "message", message)
		recorder.Event(self, eventType, reason, message)
	}
	return &environment{
		Config: c, recorder: recorder, event: event, calls: &calls{opened: make(chan struct{})}, board: &board{changed: make(chan struct{})},
		orphans: orphans{byClaim: map[string]fdinfo.Pods{}},
	}
}

func (e *environment) warn(reason, message string) {
	e.event(corev1.EventTypeWarning, reason, message)
}

// setTrouble shows a message in the GpuAllocationState and as an Event. An empty one ends it.
func (e *environment) setTrouble(reason, message string) {
	if current, _ := e.read(); current.troubles[reason] == message {
		return
	}
	e.update(func(f *facts) {
		f.troubles = maps.Collect(maps.All(f.troubles))
		f.troubles[reason] = message
		maps.DeleteFunc(f.troubles, func(_, message string) bool { return message == "" })
	})
	if message != "" {
		e.warn(reason, message)
	}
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
