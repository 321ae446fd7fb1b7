// Package publisher keeps the node's ResourceSlices, and retires offers.
package publisher

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/dynamic-resource-allocation/resourceslice"
	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/cluster"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/inventory"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// repairDelay is how soon slices come back that the kubelet has wiped, as it does at every start.
// The library's default is 30 s, and its kubelet helper has no option for that.
const repairDelay = time.Second

// Publisher keeps the node's ResourceSlices in step with its offers, their use, their taints and their holds.
type Publisher struct {
	Client    kubernetes.Interface
	Clock     clock.Clock
	NodeName  string
	Report    func() node.Report
	Inventory func() (status inventory.Status, outdated <-chan struct{})
	State     func() (state *v1alpha2.GpuAllocationState, outdated <-chan struct{})
}

// Run works until ctx ends, and leaves the slices as they are then.
func (p Publisher) Run(ctx context.Context) (err error) {
	var controller *resourceslice.Controller
	defer func() { controller.Stop() }()
	var owner types.UID
	var published publication
	for {
		report := p.Report()
		status, statusOutdated := p.Inventory()
		state, stateOutdated := p.State()
		desired := publication{report.Offers, status.View(report, state), status.Uninstalling}
		var heldUntil time.Time
		desired.view.HeldFor, heldUntil = report.Offers.HeldFor(state.Spec.Holds, p.Clock.Now())
		if status.NodeUID != owner {
			// The garbage collector would remove every slice that named a Node that is gone as its owner.
			controller.Stop()
			controller, owner = nil, status.NodeUID
		}
		if controller == nil && owner != "" {
			if controller, err = p.startSliceController(ctx, owner, desired.resources(p.NodeName)); err != nil {
				return fmt.Errorf("publish offers: %w", err)
			}
		} else if controller != nil && !desired.equal(published) {
			controller.Update(desired.resources(p.NodeName))
		}
		published = desired
		var lapsed <-chan time.Time
		if !heldUntil.IsZero() {
			lapsed = p.Clock.After(heldUntil.Sub(p.Clock.Now()))
		}
		select {
		case <-lapsed:
		case <-report.Outdated:
		case <-statusOutdated:
		case <-stateOutdated:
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
	sameOrder := slices.Equal(p.offers.Ranking(p.view), other.offers.Ranking(other.view))
	sameRoom := p.offers.FullyBooked(p.view.Usage).Equal(other.offers.FullyBooked(other.view.Usage))
	p.view.Usage, other.view.Usage = nil, nil
	p.view.WithVFs, other.view.WithVFs = nil, nil
	return sameOrder && sameRoom && reflect.DeepEqual(p, other)
}

func (p publication) resources(pool string) *resourceslice.DriverResources {
	// With no offer left, nothing can be allocated twice.
	if p.uninstalling || len(p.offers) == 0 {
		return &resourceslice.DriverResources{}
	}
	return &resourceslice.DriverResources{Pools: map[string]resourceslice.Pool{pool: {Slices: p.offers.Slices(p.view)}}}
}

func (p Publisher) startSliceController(ctx context.Context, nodeUID types.UID, resources *resourceslice.DriverResources) (*resourceslice.Controller, error) {
	return resourceslice.StartController(ctx, resourceslice.Options{
		DriverName: names.Driver, KubeClient: p.Client, Resources: resources,
		Owner:     &resourceslice.Owner{APIVersion: "v1", Kind: "Node", Name: p.NodeName, UID: nodeUID},
		SyncDelay: new(repairDelay),
		// The default backs off to a quarter of an hour while the API server is away.
		Queue: workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](cluster.FirstRetry, cluster.LastRetry)),
	})
}
