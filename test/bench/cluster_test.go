//go:build bench

package bench

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	typedresource "k8s.io/client-go/kubernetes/typed/resource/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	typedgpu "github.com/intelgpudra/intel-gpu-dra/pkg/generated/clientset/versioned/typed/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/test/controlplane"
)

const (
	binDir          = "../../bin"
	driverNamespace = "intel-gpu-dra"
	tenant          = metav1.NamespaceDefault
	// eightGPUs is every node's.
	eightGPUs = "flex-170:4,arc-pro-b60:4"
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
func (c cluster) sumOf(path, series string) (sum float64) {
	text, err := c.Core.Discovery().RESTClient().Get().AbsPath(path).DoRaw(c.b.Context())
	c.must(err)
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
	// With no CPU and memory to score by, the scheduler would fill one node after the other.
	capacity := corev1.ResourceList{corev1.ResourcePods: resource.MustParse("110"), corev1.ResourceCPU: resource.MustParse("32"), corev1.ResourceMemory: resource.MustParse("128Gi")}
	return errorOf(c.Core.CoreV1().Nodes().Create(c.b.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{Capacity: capacity}}, metav1.CreateOptions{}))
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

// plane is an API server with the chart's objects, and none of its programs.
type plane struct {
	cluster
	*controlplane.ControlPlane
}

func startPlane(b *testing.B) plane {
	control, err := controlplane.Start(b.Context(), binDir, controlplane.Options{APIServerOnly: true})
	assert.NoError(b, err)
	b.Cleanup(control.Stop)
	p := plane{connect(b, control.Config()), control}
	helm := exec.CommandContext(b.Context(), binDir+"/helm", "install", "dra", "../../deployments/helm/intel-gpu-dra",
		"--create-namespace", "--namespace", driverNamespace, "--no-hooks", "--kubeconfig", control.Kubeconfig())
	if out, err := helm.CombinedOutput(); err != nil {
		b.Fatalf("helm: %v: %s", err, out)
	}
	p.must(errorOf(p.Core.CoreV1().ServiceAccounts(tenant).Create(b.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}, metav1.CreateOptions{})))
	return p
}

// kubeconfigOf has the identity of a part of the driver, so that its policies cost what they do in a cluster.
func (p plane) kubeconfigOf(component, node string) string {
	config, err := clientcmd.LoadFromFile(p.Kubeconfig())
	p.must(err)
	p.must(clientcmd.ResolveLocalPaths(config))
	for _, user := range config.AuthInfos {
		user.Impersonate = "system:serviceaccount:" + driverNamespace + ":intel-gpu-dra-" + component
		user.ImpersonateUserExtra = map[string][]string{"authentication.kubernetes.io/node-name": {node}}
	}
	name := filepath.Join(p.b.TempDir(), "kubeconfig")
	p.must(clientcmd.WriteToFile(*config, name))
	return name
}

// startController returns once it leads.
func (p plane) startController() process {
	leases := p.Core.CoordinationV1().Leases(driverNamespace)
	p.must(leases.DeleteCollection(p.b.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	controller := p.start(nil, binDir+"/controller", "--namespace", driverNamespace, "--probe-address=", "--kubeconfig", p.kubeconfigOf("controller", "any"))
	p.await("a leader", func() bool { return errorOf(leases.Get(p.b.Context(), names.Controller, metav1.GetOptions{})) == nil })
	controller.awaitRest()
	return controller
}

type process struct {
	cluster
	pid  int
	stop func()
}

// start runs a program and its children until the benchmark ends, and shows their log if that fails.
func (c cluster) start(env []string, program string, args ...string) process {
	log, err := os.CreateTemp(c.b.TempDir(), "log")
	c.must(err)
	command := exec.Command(program, args...)
	command.Env, command.Stdout, command.Stderr, command.SysProcAttr = append(os.Environ(), env...), log, log, &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	c.must(command.Start())
	p := process{c, command.Process.Pid, sync.OnceFunc(func() {
		_ = syscall.Kill(-command.Process.Pid, syscall.SIGTERM)
		_, _ = command.Wait(), log.Close()
		if text, _ := os.ReadFile(log.Name()); c.b.Failed() {
			c.b.Logf("%s:\n%s", program, text[max(0, len(text)-2000):])
		}
	})}
	c.b.Cleanup(p.stop)
	return p
}

// cpu is more exact than the ticks in the process's stat file. Go's threads do not end.
func (p process) cpu() (total time.Duration) {
	threads, err := procfs.AllThreads(p.pid)
	p.must(err)
	for _, thread := range threads {
		stat, err := thread.Schedstat()
		p.must(err)
		total += time.Duration(stat.RunningNanoseconds)
	}
	return total
}

// memoryMiB is resident memory.
func (p process) memoryMiB() (now, peak float64) {
	proc, err := procfs.NewProc(p.pid)
	p.must(err)
	status, err := proc.NewStatus()
	p.must(err)
	return float64(status.VmRSS) / (1 << 20), float64(status.VmHWM) / (1 << 20)
}

// awaitRest returns once the process has done next to nothing for a while.
func (p process) awaitRest() {
	const while, little = 300 * time.Millisecond, 3 * time.Millisecond
	since, before := time.Now(), p.cpu()
	p.await(fmt.Sprint("process ", p.pid, " to rest"), func() bool {
		if now := p.cpu(); now-before > little {
			since, before = time.Now(), now
		}
		return time.Since(since) >= while
	})
}
