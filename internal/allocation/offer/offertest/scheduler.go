package offertest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/resourceslice"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
)

// Scheduler is Kubernetes' allocator in a cluster with some classes.
type Scheduler struct {
	Classes     map[string]*resourceapi.DeviceClass
	expressions *cel.Cache
}

// NewScheduler returns one with no classes.
func NewScheduler(cachedExpressions int) Scheduler {
	return Scheduler{map[string]*resourceapi.DeviceClass{}, cel.NewCache(cachedExpressions, cel.Features{EnableConsumableCapacity: true})}
}

// AddShippedClasses adds a class for each mode, as the chart does.
func (s Scheduler) AddShippedClasses() {
	const ours = `device.attributes["gpu.intel.com"]`
	for name, class := range map[string]struct{ mode, test string }{
		names.ClassWhole:   {"whole", ours + `.mode == "whole"`},
		names.ClassShared:  {"shared", ours + `.mode == "shared"`},
		names.ClassVF:      {"vf", ours + `.type == "vf" && ` + ours + `.mode in ["vf", "whole"]`},
		names.ClassMonitor: {"monitor", ours + `.mode == "monitor"`},
	} {
		s.AddClass(name, class.mode, []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{Expression: `device.driver == "gpu.intel.com" && ` + class.test}}})
	}
}

// AddClass adds a class that says which modes it admits.
func (s Scheduler) AddClass(name, modes string, selectors []resourceapi.DeviceSelector) {
	s.Classes[name] = &resourceapi.DeviceClass{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{names.ModesAnnotation: modes}},
		Spec:       resourceapi.DeviceClassSpec{Selectors: selectors},
	}
}

// Class implements compile.Cluster.
func (s Scheduler) Class(name string) *resourceapi.DeviceClass { return s.Classes[name] }

// Get implements structured.DeviceClassLister.
func (s Scheduler) Get(name string) (*resourceapi.DeviceClass, error) { return s.Classes[name], nil }

// List implements structured.DeviceClassLister.
func (s Scheduler) List() ([]*resourceapi.DeviceClass, error) {
	return slices.Collect(maps.Values(s.Classes)), nil
}

// Place returns nil if the claim does not fit on the node of the slices, or if ctx ends.
func (s Scheduler) Place(ctx context.Context, t testing.TB, pool []*resourceapi.ResourceSlice, held Held, claim *resourceapi.ResourceClaim) *resourceapi.AllocationResult {
	t.Helper()
	features := structured.Features{AdminAccess: true, ConsumableCapacity: true, DeviceTaints: true, PartitionableDevices: true, PrioritizedList: true}
	allocator, err := structured.NewAllocator(t.Context(), features, structured.AllocatedState(held), s, pool, s.expressions)
	assert.NoError(t, err)
	allocations, err := allocator.Allocate(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: *pool[0].Spec.NodeName}}, []*resourceapi.ResourceClaim{claim})
	if ctx.Err() != nil {
		return nil
	}
	assert.NoError(t, err)
	if len(allocations) == 0 {
		return nil
	}
	return &allocations[0]
}

// Published returns a node's pool as the API server has it.
func Published(node string, pool []resourceslice.Slice) (published []*resourceapi.ResourceSlice) {
	for i, slice := range pool {
		published = append(published, &resourceapi.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%02d", i)}, Spec: resourceapi.ResourceSliceSpec{
			Driver: names.Driver, NodeName: &node, Pool: resourceapi.ResourcePool{Name: node, ResourceSliceCount: int64(len(pool))},
			Devices: slice.Devices, SharedCounters: slice.SharedCounters,
		}})
	}
	return published
}

// Held is what the scheduler counts as allocated.
type Held structured.AllocatedState

// NewHeld counts some results.
func NewHeld(results ...ledger.Result) Held {
	held := Held{
		AllocatedDevices: sets.New[structured.DeviceID](), AllocatedSharedDeviceIDs: sets.New[structured.SharedDeviceID](),
		AggregatedCapacity: structured.NewConsumedCapacityCollection(),
	}
	held.add(results)
	return held
}

func (h Held) add(results []ledger.Result) {
	for _, result := range results {
		if id := structured.MakeDeviceID(result.Driver, result.Pool, result.Device); result.ShareID == nil {
			h.AllocatedDevices.Insert(id)
		} else {
			h.AllocatedSharedDeviceIDs.Insert(structured.MakeSharedDeviceID(id, result.ShareID))
			h.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(id, result.ConsumedCapacity))
		}
	}
}
