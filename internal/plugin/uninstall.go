package plugin

import (
	"context"

	"k8s.io/klog/v2"
)

// drainOnRequest takes what is ours off the GPUs whenever the chart's uninstall hook asks for it.
func (e *environment) drainOnRequest(ctx context.Context) {
	for e.awaitFacts(ctx, func(f facts) bool { return f.uninstalling }) {
		request, withdraw := context.WithCancel(ctx)
		go func() {
			e.awaitFacts(request, func(f facts) bool { return !f.uninstalling })
			withdraw()
		}()
		if err := e.gpus.Drain(request); err == nil {
			e.update(func(f *facts) { f.drained = true })
		} else if request.Err() == nil {
			klog.FromContext(ctx).Error(err, "Clearing the GPUs failed")
		}
		<-request.Done()
		e.update(func(f *facts) { f.drained = false })
	}
}
