package compile_test

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/intelgpudra/intel-gpu-dra/internal/compile"
	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/drm"
	"github.com/intelgpudra/intel-gpu-dra/internal/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

var expressions = cel.NewCache(100, cel.Features{EnableConsumableCapacity: true})

// cluster is one node's real offers, and some classes.
type cluster struct {
	offers  offer.Set
	classes map[string]*resourceapi.DeviceClass
}

func newCluster(t *testing.T, sizing sriov.Sizing, gpus ...sim.GPU) *cluster {
	t.Helper()
	kernel, err := sim.New(sim.Machine{GPUs: gpus}, sim.Options{})
	must(t, err)
	inventory, err := discovery.Scan(drm.Machine{Sysfs: kernel.Sysfs(), Devfs: kernel.Devfs(), Querier: kernel})
	must(t, err)
	offers, _ := offer.Build(inventory, nil, func(string) bool { return false }, offer.Config{Sizing: sizing}, offer.Features{Sharing: true})
	c := &cluster{offers: offers, classes: map[string]*resourceapi.DeviceClass{"plain": {}}}
	for name, mode := range map[string]string{names.ClassWhole: "whole", names.ClassShared: "shared", names.ClassVF: "vf", names.ClassMonitor: "monitor"} {
		c.addClass(name, mode, []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{Expression: `device.attributes["gpu.intel.com"].mode == "` + mode + `"`}}})
	}
	for name, shared := range map[string]bool{"exclusive": false, "sharing": true} {
		class, err := compile.Class(v1alpha2.GpuClassParametersSpec{Shared: shared})
		must(t, err)
		c.addClass(name, class.Modes.String(), class.Selectors)
	}
	return c
}

func (c *cluster) addClass(name, modes string, selectors []resourceapi.DeviceSelector) {
	c.classes[name] = &resourceapi.DeviceClass{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{names.ModesAnnotation: modes}},
		Spec:       resourceapi.DeviceClassSpec{Selectors: selectors},
	}
}

func (c *cluster) Class(name string) *resourceapi.DeviceClass { return c.classes[name] }

func (c *cluster) GPUs() []v1alpha2.AllocatableGpu {
	return slices.Collect(maps.Values(c.offers.Allocatable()))
}

func (c *cluster) Get(name string) (*resourceapi.DeviceClass, error) { return c.classes[name], nil }

func (c *cluster) List() ([]*resourceapi.DeviceClass, error) {
	return slices.Collect(maps.Values(c.classes)), nil
}

func (c *cluster) published() (all []*resourceapi.ResourceSlice) {
	pool := c.offers.Slices(offer.View{Features: offer.Features{Sharing: true, Taints: true}})
	for i, slice := range pool {
		all = append(all, &resourceapi.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: strconv.Itoa(i)}, Spec: resourceapi.ResourceSliceSpec{
			Driver: names.Driver, NodeName: new("node"), Pool: resourceapi.ResourcePool{Name: "node", ResourceSliceCount: int64(len(pool))},
			Devices: slice.Devices, SharedCounters: slice.SharedCounters,
		}})
	}
	return all
}

// allocate runs the scheduler's allocator, and counts the results by bus, mode and size.
func (c *cluster) allocate(t *testing.T, spec resourceapi.ResourceClaimSpec) map[string]int {
	t.Helper()
	features := structured.Features{AdminAccess: true, ConsumableCapacity: true, DeviceTaints: true, PartitionableDevices: true, PrioritizedList: true}
	allocator, err := structured.NewAllocator(t.Context(), features, structured.AllocatedState{}, c, c.published(), expressions)
	must(t, err)
	allocations, err := allocator.Allocate(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node"}}, []*resourceapi.ResourceClaim{{Spec: spec}})
	must(t, err)
	got := map[string]int{}
	for _, allocation := range allocations {
		devices, err := ledger.NewBook(c.offers.Allocatable()).Reserve(ledger.ClaimOn("node", &resourceapi.ResourceClaim{Status: resourceapi.ResourceClaimStatus{Allocation: &allocation}}))
		must(t, err)
		for _, device := range devices {
			got[fmt.Sprintf("%s %s %dMi %dm", strings.Split(device.Offer, "-")[1], device.Mode, device.Memory, device.Millicores)]++
		}
	}
	return got
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func check(t *testing.T, want, got any) {
	t.Helper()
	if diff := gocmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func checkRefusal(t *testing.T, want string, err error) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}
