package plugin

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	"k8s.io/dynamic-resource-allocation/resourceslice"
)

// publish keeps the node's ResourceSlices in step with its offers, their use and their taints.
func (e *environment) publish(ctx context.Context, helper *kubeletplugin.Helper) error {
	var published *resourceslice.DriverResources
	for {
		report := e.gpus.Report()
		current, outdated := e.read()
		slices := report.Offers.Slices(current.view(report))
		resources := resourceslice.DriverResources{Pools: map[string]resourceslice.Pool{e.NodeName: {Slices: slices}}}
		// With no offer left, nothing can be allocated twice.
		if current.uninstalling {
			resources.Pools = nil
		}
		if !equality.Semantic.DeepEqual(&resources, published) {
			if err := helper.PublishResources(ctx, resources); err != nil {
				return fmt.Errorf("publish offers: %w", err)
			}
			published = &resources
		}
		select {
		case <-report.Outdated:
		case <-outdated:
		case <-ctx.Done():
			return nil
		}
	}
}
