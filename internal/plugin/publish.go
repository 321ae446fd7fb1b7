package plugin

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	"k8s.io/dynamic-resource-allocation/resourceslice"

	"github.com/intelgpudra/intel-gpu-dra/internal/node"
	"github.com/intelgpudra/intel-gpu-dra/internal/offer"
)

// publish keeps the node's ResourceSlices in step with its offers, their use and their taints.
func publish(ctx context.Context, helper *kubeletplugin.Helper, gpus *node.Node, state *allocationState, config Config, features offer.Features) error {
	var published []resourceslice.Slice
	for {
		report := gpus.Report()
		object, outdated := state.snapshot()
		slices := report.Offers.Slices(offer.View{Taints: object.Spec.TaintedDevices, Usage: report.Usage, Policy: config.Offers.Policy, Features: features})
		if !equality.Semantic.DeepEqual(slices, published) {
			resources := resourceslice.DriverResources{Pools: map[string]resourceslice.Pool{config.NodeName: {Slices: slices}}}
			if err := helper.PublishResources(ctx, resources); err != nil {
				return fmt.Errorf("publish offers: %w", err)
			}
			published = slices
		}
		select {
		case <-report.Outdated:
		case <-outdated:
		case <-ctx.Done():
			return nil
		}
	}
}
