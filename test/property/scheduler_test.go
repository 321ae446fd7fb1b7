package property

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/resourceslice"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/klog/v2"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/nodetest"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
)

// classes has the chart's DeviceClasses.
type classes map[string]*resourceapi.DeviceClass

func shippedClasses() classes {
	const ours = `device.attributes["gpu.intel.com"]`
	all := classes{}
	for name, class := range map[string]struct{ mode, test string }{
		names.ClassWhole:   {"whole", ours + `.mode == "whole"`},
		names.ClassShared:  {"shared", ours + `.mode == "shared"`},
		names.ClassVF:      {"vf", ours + `.type == "vf" && ` + ours + `.mode != "shared"`},
		names.ClassMonitor: {"monitor", ours + `.mode == "monitor"`},
	} {
		all[name] = &resourceapi.DeviceClass{
			ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{names.ModesAnnotation: class.mode}},
			Spec: resourceapi.DeviceClassSpec{Selectors: []resourceapi.DeviceSelector{
				{CEL: &resourceapi.CELDeviceSelector{Expression: `device.driver == "gpu.intel.com" && ` + class.test}},
			}},
		}
	}
	return all
}

func (c classes) List() ([]*resourceapi.DeviceClass, error) {
	return slices.Collect(maps.Values(c)), nil
}

func (c classes) Get(name string) (*resourceapi.DeviceClass, error) {
	if c[name] == nil {
		return nil, fmt.Errorf("no class %s", name)
	}
	return c[name], nil
}

type scheduler struct {
	classes classes
	cache   *cel.Cache
}

func newScheduler() scheduler {
	return scheduler{shippedClasses(), cel.NewCache(1000, cel.Features{EnableConsumableCapacity: true})}
}

// allocate returns nil if the claim does not fit beside the results that are held.
func (s scheduler) allocate(t *testing.T, pool []resourceslice.Slice, held []ledger.Result, claim *resourceapi.ResourceClaim) *resourceapi.AllocationResult {
	t.Helper()
	var published []*resourceapi.ResourceSlice
	for i, slice := range pool {
		published = append(published, &resourceapi.ResourceSlice{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("slice-%02d", i)},
			Spec: resourceapi.ResourceSliceSpec{
				Driver: names.Driver, NodeName: new(nodetest.Name), Devices: slice.Devices, SharedCounters: slice.SharedCounters,
				Pool: resourceapi.ResourcePool{Name: nodetest.Name, Generation: 1, ResourceSliceCount: int64(len(pool))},
			},
		})
	}
	state := structured.AllocatedState{
		AllocatedDevices: sets.New[structured.DeviceID](), AllocatedSharedDeviceIDs: sets.New[structured.SharedDeviceID](),
		AggregatedCapacity: structured.NewConsumedCapacityCollection(),
	}
	for _, result := range held {
		id := structured.MakeDeviceID(result.Driver, result.Pool, result.Device)
		if result.ShareID == nil {
			state.AllocatedDevices.Insert(id)
			continue
		}
		state.AllocatedSharedDeviceIDs.Insert(structured.MakeSharedDeviceID(id, result.ShareID))
		state.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(id, result.ConsumedCapacity))
	}

	ctx := klog.NewContext(t.Context(), logr.Discard())
	features := structured.Features{AdminAccess: true, ConsumableCapacity: true, DeviceTaints: true, PartitionableDevices: true, PrioritizedList: true}
	allocator, err := structured.NewAllocator(ctx, features, state, s.classes, published, s.cache)
	simtest.Must(t, err)
	results, err := allocator.Allocate(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: nodetest.Name}}, []*resourceapi.ResourceClaim{claim})
	simtest.Must(t, err)
	if len(results) == 0 {
		return nil
	}
	return &results[0]
}
