//go:build bench

package bench

import (
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/deviceattribute"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer/offertest"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const (
	schedulingNodes, schedulingPods, schedulingRounds = 100, 400, 3
	plainClass                                        = "plain"
	// unplannedPods is small, since each takes about a second among that many shares.
	sharedNodes, unplannedPods = 400, 16
)

// plainSlices is what a driver of whole GPUs publishes: a device for each, with the attributes of Intel's.
func plainSlices(node *offertest.Node) []*resourceapi.ResourceSlice {
	kept := sets.New[resourceapi.QualifiedName](names.AttrModel, names.AttrFamily, names.AttrDriver, names.AttrType, names.AttrSRIOV, names.AttrPCIID, names.AttrHealth,
		names.AttrPCIAddress, names.AttrPCIRoot, deviceattribute.StandardDeviceAttributePCIBusID, deviceattribute.StandardDeviceAttributePCIeRoot)
	slice := node.Slices()[0].DeepCopy()
	slice.Spec.Pool.ResourceSliceCount = 1
	slice.Spec.Devices = slices.DeleteFunc(slice.Spec.Devices, func(device resourceapi.Device) bool {
		return device.AllowMultipleAllocations != nil || names.IsAdminOffer(device.Name)
	})
	for i, device := range slice.Spec.Devices {
		slice.Spec.Devices[i].ConsumesCounters = nil
		maps.DeleteFunc(device.Attributes, func(name resourceapi.QualifiedName, _ resourceapi.DeviceAttribute) bool { return !kept.Has(name) })
	}
	return []*resourceapi.ResourceSlice{slice}
}

// bindingRate returns how many pods are bound in a second, from the creation of the first.
func (p plane) bindingRate(pod *corev1.Pod, count int) float64 {
	began := time.Now()
	p.bind(pod, count)
	return float64(count) / time.Since(began).Seconds()
}

// awaitQuietAPIServers keeps what follows from one round out of the next.
func (c cluster) awaitQuietAPIServers() {
	c.await("the API servers to rest", func() bool {
		used := c.cpuMeter("kube-apiserver", "etcd")
		<-time.After(time.Second)
		return used() < 100*time.Millisecond
	})
}

// startPlain has no chart and no controller.
func startPlain(b *testing.B) (plane, *corev1.Pod) {
	p, node := startBarePlane(b), usualNode(b)
	p.must(errorOf(p.Core.ResourceV1().DeviceClasses().Create(b.Context(), &resourceapi.DeviceClass{
		ObjectMeta: metav1.ObjectMeta{Name: plainClass},
		Spec:       resourceapi.DeviceClassSpec{Selectors: []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{Expression: `device.driver == "gpu.intel.com"`}}}},
	}, metav1.CreateOptions{})))
	p.inParallel(0, schedulingNodes, func(i int) error { return p.addWithSlices(nodeName(i), usualCPUs, plainSlices(node.Node)) })
	p.startScheduling()
	return p, p.podFor(asking(plainClass), 1)
}

func BenchmarkScheduling(b *testing.B) {
	plain, plainPod := startPlain(b)
	ours, node := startPlane(b), usualNode(b)
	ours.addNodes(0, schedulingNodes, node)
	controller := ours.startController()
	ours.startScheduling()
	kinds := []struct {
		name  string
		on    plane
		pod   *corev1.Pod
		rates []float64
	}{
		{name: "plain", on: plain, pod: plainPod},
		{name: "the least planner", on: plain, pod: plain.startLeastPlanner(plainPod)},
		{name: "whole GPUs", on: ours, pod: ours.podFor(compiled(b, node.Node, v1alpha2.GpuClaimParametersSpec{}), 1)},
		{name: "shares", on: ours, pod: ours.podFor(compiled(b, node.Node, usualShare()), 1)},
		{name: "VFs", on: ours, pod: ours.podFor(compiled(b, node.Node, v1alpha2.GpuClaimParametersSpec{Type: "vf", Memory: 2048}), 1)},
	}
	for _, kind := range kinds[2:] {
		ours.awaitGate(kind.pod)
	}
	for range schedulingRounds {
		for i, kind := range kinds {
			kind.on.bind(kind.pod, 1)
			kinds[i].rates = append(kinds[i].rates, kind.on.bindingRate(kind.pod, schedulingPods))
			kind.on.erase("pods", "resourceclaims")
			controller.awaitRest()
			ours.awaitQuietAPIServers()
		}
	}
	unplanned, least := nearestRank(kinds[0].rates, 50), nearestRank(kinds[1].rates, 50)
	for _, kind := range kinds[2:] {
		report("Pods bound on 100 nodes, "+kind.name+", against plain slices", "pods/s", nearestRank(kind.rates, 50), unplanned, atLeast(1))
	}
	report("  the least planner on plain slices, against none", "pods/s", least, unplanned, target{})
	report("  the baseline's fastest round, against its slowest", "pods/s", slices.Max(kinds[0].rates), slices.Min(kinds[0].rates), target{})
}

// startShared has no controller yet. It returns a pod that asks for a share.
func startShared(b *testing.B) (plane, *corev1.Pod) {
	p, node := startPlane(b), usualNode(b)
	p.addNodes(0, sharedNodes, node.withShares(claimsPerNode))
	p.addNodes(sharedNodes, fleetNodes, node)
	pod := p.podFor(compiled(b, node.Node, usualShare()), 1)
	p.startScheduling()
	// The first pod waits until the programs have read the cluster.
	p.bind(pod, 1)
	return p, pod
}

func BenchmarkShares(b *testing.B) {
	var unplanned float64
	b.Run("Ours", func(b *testing.B) {
		p, pod := startShared(b)
		unplanned = p.bindingRate(pod, unplannedPods)
		p.startController()
		p.awaitGate(pod)
		p.bind(pod, 1)
		report("Pods bound on 1,000 nodes with 8,000 shares, against no planner", "pods/s", p.bindingRate(pod, schedulingPods), unplanned, atLeast(20))
	})
	b.Run("Least", func(b *testing.B) {
		p, pod := startShared(b)
		pod = p.startLeastPlanner(pod)
		p.bind(pod, 1)
		report("  the least planner there, against none", "pods/s", p.bindingRate(pod, schedulingPods), unplanned, target{})
	})
}
