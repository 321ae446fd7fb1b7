package cluster

import (
	"context"
	"fmt"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/kubernetes"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
)

// sharingSince is the first release whose scheduler counts shared devices with counters correctly.
const sharingSince = "1.36.4"

// probe finds out by a dry run which fields the API server would strip. It does so silently,
// and offers without their counters would overlap.
func probe(ctx context.Context, client kubernetes.Interface, nodeName string, features offer.Features) (Info, error) {
	self, err := client.CoreV1().Nodes().Get(ctx, nodeName, metav1.GetOptions{})
	if err != nil {
		return Info{}, fmt.Errorf("get node: %w", err)
	}
	server, err := client.Discovery().ServerVersionWithContext(ctx)
	if err != nil {
		return Info{}, fmt.Errorf("get the API server's version: %w", err)
	}
	running, err := version.ParseGeneric(server.GitVersion)
	if err != nil {
		return Info{}, fmt.Errorf("read the API server's version: %w", err)
	}
	recent := running.AtLeast(version.MustParseGeneric(sharingSince))

	device := resourceapi.Device{Name: "probe", Taints: []resourceapi.DeviceTaint{{Key: "probe", Effect: resourceapi.DeviceTaintEffectNoSchedule}}}
	if recent {
		device.AllowMultipleAllocations = new(true)
		device.ConsumesCounters = []resourceapi.DeviceCounterConsumption{{CounterSet: "probe", Counters: map[string]resourceapi.Counter{"probe": {Value: names.Count(1)}}}}
	}
	slice, err := client.ResourceV1().ResourceSlices().Create(ctx, &resourceapi.ResourceSlice{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "probe-"},
		Spec: resourceapi.ResourceSliceSpec{
			Driver: names.Driver, NodeName: &nodeName, Devices: []resourceapi.Device{device},
			Pool: resourceapi.ResourcePool{Name: nodeName, ResourceSliceCount: 2},
		},
	}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		return Info{}, fmt.Errorf("try a ResourceSlice in a dry run: %w", err)
	}

	kept := slice.Spec.Devices[0]
	info := Info{NodeUID: self.UID, Features: features}
	switch {
	case !recent:
		info.WhyNoSharing = fmt.Sprintf("they need Kubernetes %s or later, and this is %s", sharingSince, running)
	case kept.AllowMultipleAllocations == nil:
		info.WhyNoSharing = "the feature gate DRAConsumableCapacity is off"
	case len(kept.ConsumesCounters) == 0:
		info.WhyNoSharing = "the feature gate DRAPartitionableDevices is off"
	case len(kept.Taints) == 0:
		// An offer could then not be retired safely.
		info.WhyNoSharing = "the feature gate DRADeviceTaints is off"
	}
	info.Features.Sharing, info.Features.Taints = info.WhyNoSharing == "", len(kept.Taints) > 0
	return info, nil
}
