// Package offertest puts the real offers of simulated GPUs before the scheduler's allocator.
package offertest

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/drm"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

// Name is that of the node and its pool.
const Name = "node"

// cachedExpressions is as many as the scheduler keeps.
const cachedExpressions = 10

// Node is a node in a cluster with some classes.
type Node struct {
	Offers      offer.Set
	Classes     map[string]*resourceapi.DeviceClass
	expressions *cel.Cache
	held        structured.AllocatedState
	usage       map[string]offer.Usage
	// slices is nil while it is out of date.
	slices []*resourceapi.ResourceSlice
}

// New returns an idle node with no classes.
func New(t testing.TB, sizing sriov.Sizing, gpus ...sim.GPU) *Node {
	t.Helper()
	return WithConfig(t, offer.Config{Sizing: sizing}, gpus...)
}

// WithConfig is New with more of an admin's settings.
func WithConfig(t testing.TB, config offer.Config, gpus ...sim.GPU) *Node {
	t.Helper()
	kernel, err := sim.New(sim.Machine{GPUs: gpus}, sim.Options{})
	simtest.Must(t, err)
	inventory, err := discovery.Scan(drm.Machine{Sysfs: kernel.Sysfs(), Devfs: kernel.Devfs(), Querier: kernel})
	simtest.Must(t, err)
	offers, _ := offer.Build(inventory, nil, func(string) bool { return false }, config, offer.Features{Sharing: true})
	return &Node{
		Offers: offers, Classes: map[string]*resourceapi.DeviceClass{}, usage: map[string]offer.Usage{},
		expressions: cel.NewCache(cachedExpressions, cel.Features{EnableConsumableCapacity: true}),
		held: structured.AllocatedState{
			AllocatedDevices: sets.New[structured.DeviceID](), AllocatedSharedDeviceIDs: sets.New[structured.SharedDeviceID](),
			AggregatedCapacity: structured.NewConsumedCapacityCollection(),
		},
	}
}

// FromList is New for a list such as "flex-170:2,igpu".
func FromList(t testing.TB, gpus string, sizing sriov.Sizing) *Node {
	t.Helper()
	machine, err := sim.ParseGPUList(gpus)
	simtest.Must(t, err)
	return New(t, sizing, machine.GPUs...)
}

// AddShippedClasses adds a class for each mode, as the chart does.
func (n *Node) AddShippedClasses() {
	for name, mode := range map[string]string{names.ClassWhole: "whole", names.ClassShared: "shared", names.ClassVF: "vf", names.ClassMonitor: "monitor"} {
		n.AddClass(name, mode, []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{
			Expression: `device.driver == "gpu.intel.com" && device.attributes["gpu.intel.com"].mode == "` + mode + `"`,
		}}})
	}
}

// AddClass adds a class that says which modes it admits.
func (n *Node) AddClass(name, modes string, selectors []resourceapi.DeviceSelector) {
	n.Classes[name] = &resourceapi.DeviceClass{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{names.ModesAnnotation: modes}},
		Spec:       resourceapi.DeviceClassSpec{Selectors: selectors},
	}
}

// Class implements compile.Cluster.
func (n *Node) Class(name string) *resourceapi.DeviceClass { return n.Classes[name] }

// GPUs implements compile.Cluster.
func (n *Node) GPUs() []v1alpha2.AllocatableGpu {
	return slices.Collect(maps.Values(n.Offers.Allocatable()))
}

// Get implements structured.DeviceClassLister.
func (n *Node) Get(name string) (*resourceapi.DeviceClass, error) { return n.Classes[name], nil }

// List implements structured.DeviceClassLister.
func (n *Node) List() ([]*resourceapi.DeviceClass, error) {
	return slices.Collect(maps.Values(n.Classes)), nil
}

// Slices returns what the node publishes.
func (n *Node) Slices() []*resourceapi.ResourceSlice {
	if n.slices != nil {
		return n.slices
	}
	pool := n.Offers.Slices(offer.View{Usage: n.usage, Features: offer.Features{Sharing: true, Taints: true}})
	for i, slice := range pool {
		n.slices = append(n.slices, &resourceapi.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: strconv.Itoa(i)}, Spec: resourceapi.ResourceSliceSpec{
			Driver: names.Driver, NodeName: new(Name), Pool: resourceapi.ResourcePool{Name: Name, ResourceSliceCount: int64(len(pool))},
			Devices: slice.Devices, SharedCounters: slice.SharedCounters,
		}})
	}
	return n.slices
}

// Search runs the allocator. It returns the allocated claim, or nil if it does not fit or ctx ends.
func (n *Node) Search(ctx context.Context, t testing.TB, spec resourceapi.ResourceClaimSpec) *resourceapi.ResourceClaim {
	t.Helper()
	features := structured.Features{AdminAccess: true, ConsumableCapacity: true, DeviceTaints: true, PartitionableDevices: true, PrioritizedList: true}
	allocator, err := structured.NewAllocator(t.Context(), features, n.held, n, n.Slices(), n.expressions)
	simtest.Must(t, err)
	claim := &resourceapi.ResourceClaim{Spec: spec}
	allocations, err := allocator.Allocate(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: Name}}, []*resourceapi.ResourceClaim{claim})
	if ctx.Err() != nil {
		return nil
	}
	if simtest.Must(t, err); len(allocations) == 0 {
		return nil
	}
	claim.Status.Allocation = &allocations[0]
	return claim
}

// Keep makes what Allocate has returned count as held.
func (n *Node) Keep(claim *resourceapi.ResourceClaim, devices []v1alpha2.AllocatedGpu) {
	for _, result := range ledger.Results(claim) {
		if id := structured.MakeDeviceID(result.Driver, result.Pool, result.Device); result.ShareID == nil {
			n.held.AllocatedDevices.Insert(id)
		} else {
			n.held.AllocatedSharedDeviceIDs.Insert(structured.MakeSharedDeviceID(id, result.ShareID))
			n.held.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(id, result.ConsumedCapacity))
		}
	}
	for _, device := range devices {
		offer.AddUsage(n.usage, device)
	}
	n.slices = nil
}

// Allocate is Search, and also returns what the controller would reserve.
func (n *Node) Allocate(t testing.TB, spec resourceapi.ResourceClaimSpec) (*resourceapi.ResourceClaim, []v1alpha2.AllocatedGpu) {
	t.Helper()
	claim := n.Search(t.Context(), t, spec)
	if claim == nil {
		return nil, nil
	}
	here := ledger.ClaimOn(Name, claim)
	if here.Authorize() != nil {
		return claim, nil
	}
	devices, err := ledger.NewBook(n.Offers.Allocatable()).Reserve(here)
	simtest.Must(t, err)
	return claim, devices
}
