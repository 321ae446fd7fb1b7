package main

import (
	"context"
	"fmt"
	"math/rand/v2"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/test/soak/observer"
)

// podKind is one way to ask for devices.
type podKind struct {
	name string
	// weight is how many orders of the kind there are, by parameters and again by hand.
	weight      int
	mode        observer.Mode
	count       int
	named, vfio bool
}

var podKinds = []podKind{
	{name: "whole", weight: 2, mode: observer.Whole, count: 1},
	{name: "two-wholes", weight: 1, mode: observer.Whole, count: 2},
	{name: "share", weight: 5, mode: observer.Share, count: 1},
	{name: "two-shares", weight: 1, mode: observer.Share, count: 2},
	{name: "vf", weight: 10, mode: observer.VF, count: 1},
	{name: "two-vfs", weight: 2, mode: observer.VF, count: 2},
	{name: "any", weight: 2, mode: observer.Any, count: 1},
	{name: "named-whole", weight: 1, mode: observer.Whole, count: 1, named: true},
	{name: "named-share", weight: 1, mode: observer.Share, count: 1, named: true},
	{name: "named-vf", weight: 2, mode: observer.VF, count: 1, named: true},
	{name: "monitor", weight: 1, mode: observer.Monitor},
	{name: "vfio-whole", weight: 1, mode: observer.Whole, count: 1, vfio: true},
	{name: "vfio-vf", weight: 2, mode: observer.VF, count: 1, vfio: true},
}

// order is a template or a named claim, which many pods use.
type order struct {
	name, kind string
	byHand     bool
	want       observer.Want
}

func newMenu(random *rand.Rand) []order {
	var menu []order
	for _, kind := range podKinds {
		for i := range 2 * kind.weight {
			o := order{name: fmt.Sprintf("%s-%d", kind.name, i), kind: kind.name, byHand: i%2 == 1}
			o.want = observer.Want{Mode: kind.mode, Count: kind.count, VFIO: kind.vfio, Namespace: freeNamespace}
			if len(menu)%3 == 0 {
				o.want.Namespace = quotaNamespace
			}
			if kind.named {
				o.want.NamedClaim = o.name
			}
			if kind.mode != observer.Whole && kind.mode != observer.Monitor {
				// Mostly small, and now and then half a GPU.
				o.want.MemoryMiB = 256 + random.IntN(1+random.IntN(7000))
				o.want.Millicores = 10 + random.IntN(1+random.IntN(500))
			}
			menu = append(menu, o)
		}
	}
	return menu
}

func (o order) create(ctx context.Context, c *cluster) (err error) {
	meta := metav1.ObjectMeta{Name: o.name}
	switch {
	case !o.byHand:
		parameters := &v1alpha2.GpuClaimParameters{ObjectMeta: meta, Spec: o.parameters()}
		_, err = c.gpu.GpuV1alpha2().GpuClaimParameters(o.want.Namespace).Create(ctx, parameters, metav1.CreateOptions{})
	case o.want.NamedClaim != "":
		claim := &resourceapi.ResourceClaim{ObjectMeta: meta, Spec: o.claim()}
		_, err = c.core.ResourceV1().ResourceClaims(o.want.Namespace).Create(ctx, claim, metav1.CreateOptions{})
	default:
		template := &resourceapi.ResourceClaimTemplate{ObjectMeta: meta, Spec: resourceapi.ResourceClaimTemplateSpec{Spec: o.claim()}}
		_, err = c.core.ResourceV1().ResourceClaimTemplates(o.want.Namespace).Create(ctx, template, metav1.CreateOptions{})
	}
	return err
}

func (o order) parameters() v1alpha2.GpuClaimParametersSpec {
	want := o.want
	spec := v1alpha2.GpuClaimParametersSpec{
		Count: uint64(max(1, want.Count)), Memory: uint64(want.MemoryMiB), Millicores: uint64(want.Millicores), Shareable: want.NamedClaim != "",
	}
	if want.Mode == observer.VF || want.Mode == observer.Any {
		spec.Type = v1alpha2.GpuType(want.Mode)
	}
	if want.VFIO || want.Mode == observer.Monitor {
		spec.ClassName = classOf(want)
	}
	return spec
}

func (o order) claim() (spec resourceapi.ResourceClaimSpec) {
	want := o.want
	exact := resourceapi.ExactDeviceRequest{DeviceClassName: classOf(want)}
	if want.MemoryMiB > 0 {
		exact.Capacity = &resourceapi.CapacityRequirements{Requests: map[resourceapi.QualifiedName]resource.Quantity{
			"memory":     *resource.NewQuantity(int64(want.MemoryMiB)<<20, resource.BinarySI),
			"millicores": *resource.NewQuantity(int64(want.Millicores), resource.DecimalSI),
		}}
	}
	if want.Mode == observer.Monitor {
		exact.AdminAccess = new(true)
	}
	for i := range max(1, want.Count) {
		request := resourceapi.DeviceRequest{Name: fmt.Sprint("gpu-", i), Exactly: &exact}
		if want.Mode == observer.Any {
			request.Exactly, request.FirstAvailable = nil, []resourceapi.DeviceSubRequest{
				{Name: "vf", DeviceClassName: exact.DeviceClassName, Capacity: exact.Capacity},
				{Name: "whole", DeviceClassName: "gpu.intel.com"},
			}
		}
		spec.Devices.Requests = append(spec.Devices.Requests, request)
	}
	if want.Mode == observer.Share && want.Count > 1 {
		// Two requests could be given shares of one GPU, which has only one node to open.
		exact.Count, spec.Devices.Requests = int64(want.Count), spec.Devices.Requests[:1]
	}
	return spec
}

func classOf(want observer.Want) string {
	class := map[observer.Mode]string{
		observer.Whole: "gpu", observer.Share: "gpu-shared", observer.VF: "gpu-vf", observer.Any: "gpu-vf", observer.Monitor: "gpu-monitor",
	}[want.Mode]
	if want.VFIO {
		class += "-vfio"
	}
	return class + ".intel.com"
}
