package plugin

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/dynamic-resource-allocation/resourceslice"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
)

// repairDelay is how soon slices come back that the kubelet has wiped, as it does at every start.
// The library's default is 30 s, and its kubelet helper has no option for that.
const repairDelay = time.Second

// publish keeps the node's ResourceSlices in step with its offers, their use and their taints.
func (e *environment) publish(ctx context.Context) error {
	// Otherwise each restart would take memoryEnforced away for a moment.
	e.awaitFacts(ctx, func(f facts) bool { return f.limitsKnown || e.NRISocket == "" })
	for ctx.Err() == nil {
		var uid types.UID
		if e.awaitFacts(ctx, func(f facts) bool { uid = f.nodeUID; return uid != "" }) {
			if err := e.publishFor(ctx, uid); err != nil {
				return err
			}
		}
	}
	return nil
}

// publishFor returns when the Node with this UID is gone, since the garbage collector would remove
// every slice that named it as its owner.
func (e *environment) publishFor(ctx context.Context, nodeUID types.UID) error {
	var controller *resourceslice.Controller
	defer func() { controller.Stop() }()
	var published *resourceslice.DriverResources
	for {
		report := e.gpus.Report()
		current, outdated := e.read()
		if current.nodeUID != nodeUID {
			return nil
		}
		slices := report.Offers.Slices(current.view(report))
		resources := &resourceslice.DriverResources{Pools: map[string]resourceslice.Pool{e.NodeName: {Slices: slices}}}
		// With no offer left, nothing can be allocated twice.
		if current.uninstalling {
			resources.Pools = nil
		}
		if controller == nil {
			var err error
			if controller, err = e.startSliceController(ctx, nodeUID, resources); err != nil {
				return fmt.Errorf("publish offers: %w", err)
			}
		} else if !equality.Semantic.DeepEqual(resources, published) {
			controller.Update(resources)
		}
		published = resources
		select {
		case <-report.Outdated:
		case <-outdated:
		case <-ctx.Done():
			return nil
		}
	}
}

func (e *environment) startSliceController(ctx context.Context, nodeUID types.UID, resources *resourceslice.DriverResources) (*resourceslice.Controller, error) {
	return resourceslice.StartController(ctx, resourceslice.Options{
		DriverName: names.Driver, KubeClient: e.Clients.Core, Resources: resources,
		Owner:     &resourceslice.Owner{APIVersion: "v1", Kind: "Node", Name: e.NodeName, UID: nodeUID},
		SyncDelay: new(repairDelay),
		// The default backs off to a quarter of an hour while the API server is away.
		Queue: workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](firstRetry, lastRetry)),
	})
}
