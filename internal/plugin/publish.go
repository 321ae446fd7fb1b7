package plugin

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/dynamic-resource-allocation/resourceslice"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
)

// repairDelay is how soon slices come back that the kubelet has wiped, as it does at every start.
// The library's default is 30 s, and its kubelet helper has no option for that.
const repairDelay = time.Second

// publish keeps the node's ResourceSlices in step with its offers, their use and their taints.
func (e *environment) publish(ctx context.Context) error {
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
	var published publication
	for {
		report := e.gpus.Report()
		current, outdated := e.read()
		if current.nodeUID != nodeUID {
			return nil
		}
		wanted := publication{report.Offers, current.view(report), current.uninstalling}
		if controller == nil {
			var err error
			if controller, err = e.startSliceController(ctx, nodeUID, wanted.resources(e.NodeName)); err != nil {
				return fmt.Errorf("publish offers: %w", err)
			}
		} else if !wanted.equal(published) {
			controller.Update(wanted.resources(e.NodeName))
		}
		published = wanted
		select {
		case <-report.Outdated:
		case <-outdated:
		case <-ctx.Done():
			return nil
		}
	}
}

// publication is what the slices follow from. It is far cheaper to compare than they are.
type publication struct {
	offers       offer.Set
	view         offer.View
	uninstalling bool
}

// equal spares the slices most claims, which change a GPU's usage but not its rank.
func (p publication) equal(other publication) bool {
	sameOrder := slices.Equal(p.offers.Ranking(p.view.Usage), other.offers.Ranking(other.view.Usage))
	sameRoom := p.offers.FullyBooked(p.view.Usage).Equal(other.offers.FullyBooked(other.view.Usage))
	p.view.Usage, other.view.Usage = nil, nil
	return sameOrder && sameRoom && reflect.DeepEqual(p, other)
}

func (p publication) resources(pool string) *resourceslice.DriverResources {
	// With no offer left, nothing can be allocated twice.
	if p.uninstalling || len(p.offers) == 0 {
		return &resourceslice.DriverResources{}
	}
	return &resourceslice.DriverResources{Pools: map[string]resourceslice.Pool{pool: {Slices: p.offers.Slices(p.view)}}}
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
