//go:build bench

package bench

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const (
	startRounds, burstRounds, burstSize = 10, 3, 50
	localNode                           = "node-1"
	// linger is how long unused VFs stay: until the next pod has been placed.
	linger = 2 * time.Second
)

func podWith(claims ...corev1.PodResourceClaim) *corev1.Pod {
	container := corev1.Container{Name: "main", Image: "registry.k8s.io/e2e-test-images/busybox:1.29-2", Command: []string{"sh", "-c", "trap exit TERM; sleep 3600 & wait"}}
	for _, claim := range claims {
		container.Resources.Claims = append(container.Resources.Claims, corev1.ResourceClaim{Name: claim.Name})
	}
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "bench-"}, Spec: corev1.PodSpec{
		Containers: []corev1.Container{container}, ResourceClaims: claims, TerminationGracePeriodSeconds: new(int64(1)),
	}}
}

func (c cluster) watchPods() watch.Interface { return c.watchPodsFor(patience) }

// watchPodsFor outlasts the API server's dropping of a watcher that falls behind.
func (c cluster) watchPodsFor(limit time.Duration) watch.Interface {
	ctx, cancel := context.WithTimeout(c.b.Context(), limit)
	c.b.Cleanup(cancel)
	pods := c.Core.CoreV1().Pods(tenant)
	latest, err := pods.List(ctx, metav1.ListOptions{Limit: 1})
	c.must(err)
	changes, err := watchtools.NewRetryWatcherWithContext(ctx, latest.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: pods.Watch})
	c.must(err)
	return changes
}

// starts has a sample of each kind for each time that pods were started.
type starts struct {
	ready samples
	// inPrepare is how long the kubelet waited for the plugin, for one pod.
	inPrepare samples
	// These are CPU times, until the pods were Ready.
	driver, simulator, apiServer samples
}

func (c cluster) timeInPrepare() time.Duration {
	seconds := c.sumOf("/api/v1/nodes/"+localNode+"/proxy/metrics", `dra_grpc_operations_duration_seconds_sum\{.*/NodePrepareResources".*\}`)
	return time.Duration(seconds * float64(time.Second))
}

// cpuMeter returns a function that tells what the running programs of some names have used since.
func (c cluster) cpuMeter(programs ...string) func() time.Duration {
	all, err := procfs.AllProcs()
	c.must(err)
	before := map[int]time.Duration{}
	for _, proc := range all {
		// The simulator's probe has its name, and soon ends.
		args, _ := proc.CmdLine()
		if name, _ := proc.Comm(); slices.Contains(programs, name) && len(args) > 0 && !slices.Contains(args, "wait") {
			before[proc.PID] = process{cluster: c, pid: proc.PID}.cpu()
		}
	}
	return func() (used time.Duration) {
		for pid, earlier := range before {
			used += process{cluster: c, pid: pid}.cpu() - earlier
		}
		return used
	}
}

// timeStart measures the time until some new pods are all Ready, and then removes them.
func (c cluster) timeStart(pod *corev1.Pod, count int, into *starts) {
	inPrepare := c.timeInPrepare()
	driver, simulator, apiServer := c.cpuMeter("kubelet-plugin", "controller"), c.cpuMeter("gpu-sim"), c.cpuMeter("kube-apiserver", "etcd")
	pod = pod.DeepCopy()
	pod.GenerateName, pod.Labels = "timed-", map[string]string{"timed": "true"}
	into.ready = append(into.ready, c.startPods(pod, count))
	into.driver, into.simulator, into.apiServer = append(into.driver, driver()), append(into.simulator, simulator()), append(into.apiServer, apiServer())
	into.inPrepare = append(into.inPrepare, (c.timeInPrepare()-inPrepare)/time.Duration(count))
	ctx, pods, timed := c.b.Context(), c.Core.CoreV1().Pods(tenant), metav1.ListOptions{LabelSelector: "timed"}
	c.must(pods.DeleteCollection(ctx, metav1.DeleteOptions{}, timed))
	c.await("the pods to go", func() bool {
		list, err := pods.List(ctx, timed)
		return err == nil && len(list.Items) == 0
	})
	c.awaitState(localNode, "the claims to go", func(state v1alpha2.GpuAllocationStateSpec) bool {
		return !slices.ContainsFunc(slices.Collect(maps.Values(state.AllocatedClaims)), func(claim v1alpha2.AllocatedClaim) bool { return strings.HasPrefix(claim.Name, pod.GenerateName) })
	})
}

// startPods returns the time until some new pods are all Ready.
func (c cluster) startPods(pod *corev1.Pod, count int) time.Duration {
	changes := c.watchPods()
	defer changes.Stop()
	began := time.Now()
	c.awaitPods(changes, c.createPods(pod, count), isReady)
	return time.Since(began)
}

// podFrom uses GpuClaimParameters, as a user would.
func (c cluster) podFrom(spec v1alpha2.GpuClaimParametersSpec) *corev1.Pod {
	params, err := c.GPU.GpuV1alpha2().GpuClaimParameters(tenant).Create(c.b.Context(),
		&v1alpha2.GpuClaimParameters{ObjectMeta: metav1.ObjectMeta{GenerateName: "bench-"}, Spec: spec}, metav1.CreateOptions{})
	c.must(err)
	c.await("a template", func() bool {
		return errorOf(c.Core.ResourceV1().ResourceClaimTemplates(tenant).Get(c.b.Context(), params.Name, metav1.GetOptions{})) == nil
	})
	pod := podWith(corev1.PodResourceClaim{Name: "gpu", ResourceClaimTemplateName: &params.Name})
	c.awaitGate(pod)
	return pod
}

// podWithEmptyClaim involves no driver, and so shows what Kubernetes itself takes for a claim.
func (c cluster) podWithEmptyClaim() *corev1.Pod {
	template, err := c.Core.ResourceV1().ResourceClaimTemplates(tenant).Create(c.b.Context(),
		&resourceapi.ResourceClaimTemplate{ObjectMeta: metav1.ObjectMeta{Name: "empty"}}, metav1.CreateOptions{})
	c.must(err)
	return podWith(corev1.PodResourceClaim{Name: "gpu", ResourceClaimTemplateName: &template.Name})
}

func startLocalCluster(b *testing.B) cluster {
	script := func(name string, args ...string) {
		command := exec.Command("../../hack/cluster/"+name, args...)
		command.Env = append(os.Environ(), "SKIP_INSTALL=1", "GPUS="+eightGPUs)
		if out, err := command.CombinedOutput(); err != nil {
			b.Fatalf("%s: %v: %s", name, err, out)
		}
	}
	b.Cleanup(func() { script("down.sh") })
	script("up.sh")
	script("install.sh", "--set", "plugin.usage.interval=15s,plugin.vfLinger="+linger.String())
	config, err := clientcmd.BuildConfigFromFlags("", "../../.cluster/kubeconfig")
	assert.NoError(b, err)
	return connect(b, config)
}

// awaitPhase has each kind of pod start at the same phases of the second in which the kubelet looks at its containers.
func awaitPhase(round int) { <-time.After(time.Duration(round) * time.Second / startRounds) }

func BenchmarkPods(b *testing.B) {
	c := startLocalCluster(b)
	empty, whole := c.podWithEmptyClaim(), c.podFrom(v1alpha2.GpuClaimParametersSpec{Count: 1})
	share := c.podFrom(v1alpha2.GpuClaimParametersSpec{Count: 1, Memory: 512, Millicores: 50})
	b.Run("One", func(b *testing.B) { cluster{c.Clients, b}.measureStarts(empty, whole, share) })
	b.Run("Burst", func(b *testing.B) { cluster{c.Clients, b}.measureBursts(empty, share) })
	b.Run("Urgent", func(b *testing.B) { cluster{c.Clients, b}.measurePreemption(whole, share) })
	b.Run("Reclaim", func(b *testing.B) { cluster{c.Clients, b}.measureReclaim(whole) })
}

func (c cluster) measureStarts(empty, whole, share *corev1.Pod) {
	kinds := []struct {
		name  string
		pod   *corev1.Pod
		limit float64
		starts
	}{
		{name: "an empty claim", pod: empty},
		{name: "a whole GPU", pod: whole, limit: 1.05},
		{name: "a share", pod: share, limit: 1.05},
		{name: "the first VF", pod: c.podFrom(v1alpha2.GpuClaimParametersSpec{Count: 1, Type: "vf", Memory: 2048}), limit: 1.2},
		{name: "a whole GPU just after a VF", pod: whole, limit: 1.05},
	}
	for round := range startRounds {
		for i := range kinds {
			awaitPhase(round)
			c.timeStart(kinds[i].pod, 1, &kinds[i].starts)
		}
		<-time.After(linger)
	}
	for _, kind := range kinds[1:] {
		reportStarts("Pod to Ready, "+kind.name, kind.starts, kinds[0].starts, samples.mean, kind.limit)
	}
}

func (c cluster) measureBursts(empty, share *corev1.Pod) {
	var with, without starts
	for range burstRounds {
		c.timeStart(empty, burstSize, &without)
		c.timeStart(share, burstSize, &with)
	}
	reportStarts(fmt.Sprint(burstSize, " share pods to Ready"), with, without, samples.median, 1.1)
}

// measurePreemption starts a pod on a node's last GPU: while that is idle, and while two shares have it.
func (c cluster) measurePreemption(whole, share *corev1.Pod) {
	class, err := c.Core.SchedulingV1().PriorityClasses().Create(c.b.Context(), &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "urgent"}, Value: 1000}, metav1.CreateOptions{})
	c.must(err)
	urgent, others := whole.DeepCopy(), c.podFrom(v1alpha2.GpuClaimParametersSpec{Count: 7})
	urgent.Spec.PriorityClassName, others.Spec.PriorityClassName = class.Name, class.Name
	c.startPods(others, 1)
	var with, without starts
	for round := range startRounds {
		awaitPhase(round)
		c.timeStart(urgent, 1, &without)
		c.startPods(share, 2)
		awaitPhase(round)
		c.timeStart(urgent, 1, &with)
	}
	report("An urgent pod to Ready, with two victims against none", "ms", with.ready.mean(), without.ready.mean(), atMost(3))
}

func reportStarts(what string, with, empty starts, typical func(samples) float64, limit float64) {
	report(what+", against empty claims", "ms", typical(with.ready), typical(empty.ready), atMost(limit))
	report("  a pod's wait in Prepare, against the time to Ready", "ms", typical(with.inPrepare), typical(with.ready), target{})
	report("  CPU of plugin and controller", "ms", typical(with.driver), typical(empty.driver), target{})
	report("  CPU of the simulator", "ms", typical(with.simulator), typical(empty.simulator), target{})
	report("  CPU of the API server and etcd", "ms", typical(with.apiServer), typical(empty.apiServer), target{})
}
