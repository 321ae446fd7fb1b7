//go:build bench

package bench

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/deviceattribute"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/compile"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer/offertest"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

const (
	schedulingNodes, schedulingPods = 100, 400
	// One round can be half again as fast as the next.
	schedulingRounds = 5
	// schedulingTime cuts a slow measurement short.
	schedulingTime = 20 * time.Second
	plainClass     = "plain"
)

func nodeName(i int) string { return fmt.Sprint("node-", i) }

func newNode(b *testing.B, gpus string) *offertest.Node {
	node := offertest.FromList(b, gpus, sriov.Exact)
	node.AddShippedClasses()
	return node
}

func compiled(b *testing.B, node *offertest.Node, spec v1alpha2.GpuClaimParametersSpec) resourceapi.ResourceClaimSpec {
	claim, err := compile.Claim(tenant, spec, node)
	assert.NoError(b, err)
	return claim.Spec
}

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

// slicesByGPU lists each GPU's offers together, where the plugin lists each mode's.
func slicesByGPU(node *offertest.Node) (pool []*resourceapi.ResourceSlice) {
	for _, slice := range node.Slices() {
		slice = slice.DeepCopy()
		slices.SortStableFunc(slice.Spec.Devices, func(a, b resourceapi.Device) int {
			return cmp.Compare(*a.Attributes[names.AttrIndex].IntValue, *b.Attributes[names.AttrIndex].IntValue)
		})
		pool = append(pool, slice)
	}
	return pool
}

func (p plane) addNodes(count int, pool []*resourceapi.ResourceSlice) {
	p.inParallel(0, count, func(i int) error {
		err := p.addNode(nodeName(i))
		for _, slice := range pool {
			slice = slice.DeepCopy()
			slice.Name, slice.Spec.NodeName, slice.Spec.Pool.Name = nodeName(i)+"-"+slice.Name, new(nodeName(i)), nodeName(i)
			err = errors.Join(err, errorOf(p.Core.ResourceV1().ResourceSlices().Create(p.b.Context(), slice, metav1.CreateOptions{})))
		}
		return err
	})
}

// schedulingRate starts a scheduler on some waiting pods, and returns how many it binds in a second.
func (p plane) schedulingRate(spec resourceapi.ResourceClaimSpec, count int) (rate float64, cleanUp func()) {
	ctx, pods, claims := p.b.Context(), p.Core.CoreV1().Pods(tenant), make([]string, count)
	p.inParallel(0, count, func(i int) error {
		claim, err := p.addClaim(spec)
		if err != nil {
			return err
		}
		claims[i] = claim.Name
		pod := podWith(corev1.PodResourceClaim{Name: "gpu", ResourceClaimName: &claim.Name})
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1"), corev1.ResourceMemory: resource.MustParse("4Gi")}
		return errorOf(pods.Create(ctx, pod, metav1.CreateOptions{}))
	})
	changes := p.watchPods()
	defer changes.Stop()
	scheduler := p.start(nil, binDir+"/kube-scheduler", "--kubeconfig", p.Kubeconfig(), "--leader-elect=false", "--secure-port=0", "--kube-api-qps=1000", "--kube-api-burst=2000")
	defer scheduler.stop()
	var first time.Time
	bound := sets.New[string]()
	for len(bound) < 2 || len(bound) < count && time.Since(first) < schedulingTime {
		pod, isPod := (<-changes.ResultChan()).Object.(*corev1.Pod)
		if !isPod {
			p.b.Fatalf("only %d of %d pods were scheduled", len(bound), count)
		}
		if pod.Spec.NodeName != "" && bound.Insert(pod.Name).Len() == 1 {
			first = time.Now()
		}
	}
	return float64(len(bound)-1) / time.Since(first).Seconds(), func() {
		p.must(pods.DeleteCollection(ctx, *metav1.NewDeleteOptions(0), metav1.ListOptions{}))
		p.inParallel(0, count, func(i int) error {
			return errors.Join(errorOf(p.claims().Patch(ctx, claims[i], types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`), metav1.PatchOptions{})),
				p.claims().Delete(ctx, claims[i], metav1.DeleteOptions{}))
		})
	}
}

// rateOn measures on a control plane of its own.
func rateOn(b *testing.B, pool []*resourceapi.ResourceSlice, spec resourceapi.ResourceClaimSpec) float64 {
	p := startPlane(b)
	defer p.Stop()
	p.must(errorOf(p.Core.ResourceV1().DeviceClasses().Create(b.Context(), &resourceapi.DeviceClass{
		// The label keeps admission from adding a selector on the mode.
		ObjectMeta: metav1.ObjectMeta{Name: plainClass, Labels: map[string]string{"app.kubernetes.io/name": "intel-gpu-dra"}},
		Spec:       resourceapi.DeviceClassSpec{Selectors: []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{Expression: `device.driver == "gpu.intel.com"`}}}},
	}, metav1.CreateOptions{})))
	p.addNodes(schedulingNodes, pool)
	rate, _ := p.schedulingRate(spec, schedulingPods)
	return rate
}

func BenchmarkScheduling(b *testing.B) {
	node := newNode(b, eightGPUs)
	machine, err := sim.ParseGPUList(eightGPUs)
	assert.NoError(b, err)
	modes := []struct {
		mode                v1alpha2.Mode
		spec                v1alpha2.GpuClaimParametersSpec
		mixed, alone, byGPU []float64
	}{
		{mode: v1alpha2.ModeWhole},
		{mode: v1alpha2.ModeShared, spec: v1alpha2.GpuClaimParametersSpec{Memory: 2048, Millicores: 125}},
		{mode: v1alpha2.ModeVF, spec: v1alpha2.GpuClaimParametersSpec{Type: "vf", Memory: 2048}},
	}
	var plain []float64
	for range schedulingRounds {
		plain = append(plain, rateOn(b, plainSlices(node), asking(plainClass)))
		for i := range modes {
			m := &modes[i]
			claim := compiled(b, node, m.spec)
			m.mixed = append(m.mixed, rateOn(b, node.Slices(), claim))
			limited := offertest.WithConfig(b, offer.Config{Sizing: sriov.Exact, Uses: []offer.Use{offer.Use(m.mode)}}, machine.GPUs...)
			m.alone = append(m.alone, rateOn(b, limited.Slices(), claim))
			m.byGPU = append(m.byGPU, rateOn(b, slicesByGPU(node), claim))
		}
	}
	baseline := nearestRank(plain, 50)
	for _, m := range modes {
		report("Scheduling rate on 100 nodes, "+string(m.mode), "pods/s", nearestRank(m.mixed, 50), baseline, atLeast(0.8))
		report("  on nodes that offer only that mode", "pods/s", nearestRank(m.alone, 50), baseline, target{})
		report("  with the offers ordered by GPU", "pods/s", nearestRank(m.byGPU, 50), baseline, target{})
	}
	report("  the baseline's fastest round, against its slowest", "pods/s", slices.Max(plain), slices.Min(plain), target{})
}
