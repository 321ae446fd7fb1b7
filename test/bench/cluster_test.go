//go:build bench

package bench

import (
	"context"
	"regexp"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	typedresource "k8s.io/client-go/kubernetes/typed/resource/v1"
	"k8s.io/client-go/rest"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	typedgpu "github.com/intelgpudra/intel-gpu-dra/pkg/generated/clientset/versioned/typed/gpu/v1alpha2"
)

const (
	binDir          = "../../bin"
	driverNamespace = "intel-gpu-dra"
	tenant          = metav1.NamespaceDefault
	// A node has these, except in BenchmarkPacking.
	eightGPUs = "flex-170:4,arc-pro-b60:4"
	usualCPUs = 32
	patience  = 5 * time.Minute
)

// cluster is a client that ends the benchmark on an error.
type cluster struct {
	kube.Clients
	b *testing.B
}

func connect(b *testing.B, config *rest.Config) cluster {
	config.QPS = -1
	clients, err := kube.NewClients(config)
	assert.NoError(b, err)
	return cluster{clients, b}
}

func (c cluster) must(err error) {
	c.b.Helper()
	assert.NoError(c.b, err)
}

func errorOf[T any](_ T, err error) error { return err }

func (c cluster) claims() typedresource.ResourceClaimInterface {
	return c.Core.ResourceV1().ResourceClaims(tenant)
}

func (c cluster) states() typedgpu.GpuAllocationStateInterface {
	return c.GPU.GpuV1alpha2().GpuAllocationStates(driverNamespace)
}

func (c cluster) await(what string, done func() bool) {
	c.b.Helper()
	if wait.PollUntilContextTimeout(c.b.Context(), 100*time.Millisecond, patience, true, func(context.Context) (bool, error) { return done(), nil }) != nil {
		c.b.Fatal("gave up waiting for ", what)
	}
}

func (c cluster) awaitState(node, what string, done func(v1alpha2.GpuAllocationStateSpec) bool) (spec v1alpha2.GpuAllocationStateSpec) {
	c.b.Helper()
	c.await(what, func() bool {
		state, err := c.states().Get(c.b.Context(), node, metav1.GetOptions{})
		spec = state.Spec
		return err == nil && done(spec)
	})
	return spec
}

// sumOf adds up the series that match a pattern, among the metrics at a path of the API server.
func (c cluster) sumOf(path, series string) float64 {
	text, err := c.Core.Discovery().RESTClient().Get().AbsPath(path).DoRaw(c.b.Context())
	c.must(err)
	return c.sumIn(text, series)
}

func (c cluster) sumIn(text []byte, series string) (sum float64) {
	for _, match := range regexp.MustCompile(`(?m)^`+series+` (\S+)$`).FindAllSubmatch(text, -1) {
		value, err := strconv.ParseFloat(string(match[1]), 64)
		c.must(err)
		sum += value
	}
	return sum
}

// inParallel does a job for each number from first up to end.
func (c cluster) inParallel(first, end int, job func(int) error) {
	c.b.Helper()
	var group errgroup.Group
	group.SetLimit(16)
	for i := first; i < end; i++ {
		group.Go(func() error { return job(i) })
	}
	c.must(group.Wait())
}

func (c cluster) addNode(name string) error {
	return errorOf(c.Core.CoreV1().Nodes().Create(c.b.Context(), nodeObject(name, usualCPUs), metav1.CreateOptions{}))
}

func (c cluster) addClaim(spec resourceapi.ResourceClaimSpec, owners ...metav1.OwnerReference) (*resourceapi.ResourceClaim, error) {
	return c.claims().Create(c.b.Context(), &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Name: string(uuid.NewUUID()), OwnerReferences: owners}, Spec: spec}, metav1.CreateOptions{})
}

// addAllocated writes a claim as the scheduler would leave it.
func (c cluster) addAllocated(result resourceapi.DeviceRequestAllocationResult, pod *corev1.Pod) (*resourceapi.ResourceClaim, error) {
	class := names.ClassWhole
	if result.Request = "gpu"; result.ConsumedCapacity != nil {
		class, result.ShareID = names.ClassShared, new(uuid.NewUUID())
	}
	claim, err := c.addClaim(asking(class), *metav1.NewControllerRef(pod, corev1.SchemeGroupVersion.WithKind("Pod")))
	if err != nil {
		return nil, err
	}
	claim.Status.Allocation = &resourceapi.AllocationResult{Devices: resourceapi.DeviceAllocationResult{Results: []resourceapi.DeviceRequestAllocationResult{result}}}
	claim.Status.ReservedFor = []resourceapi.ResourceClaimConsumerReference{{Resource: "pods", Name: pod.Name, UID: pod.UID}}
	return c.claims().UpdateStatus(c.b.Context(), claim, metav1.UpdateOptions{})
}

func asking(class string) resourceapi.ResourceClaimSpec {
	return resourceapi.ResourceClaimSpec{Devices: resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{{
		Name: "gpu", Exactly: &resourceapi.ExactDeviceRequest{DeviceClassName: class, AllocationMode: resourceapi.DeviceAllocationModeExactCount, Count: 1},
	}}}}
}

// shareOf is a twentieth of a GPU.
func shareOf(node, uid string) resourceapi.DeviceRequestAllocationResult {
	return resourceapi.DeviceRequestAllocationResult{
		Driver: names.Driver, Pool: node, Device: names.Device(uid) + "-shared",
		ConsumedCapacity: map[resourceapi.QualifiedName]resource.Quantity{names.Memory: names.MiB(512), names.Millicores: names.Count(50)},
	}
}
