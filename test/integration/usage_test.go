//go:build integration

package integration

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/fdinfo/proctest"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/cdi"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/pods"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/pods/limits/nritest"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/usageapi"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const (
	firstGPU    = "0000:03:00.0"
	oneGiBShare = "deviceClassName: gpu-shared.intel.com, capacity: {requests: {memory: 1Gi}}"
)

// podUsing is podWithClaim for a pod whose container has the claim.
func (u tenant) podUsing(n *node, claim string) pod {
	u.t.Helper()
	p := pod{u, uniqueName("pod")}
	assert.NoError(u.t, post(shared.Clients, u.podsPath(), fmt.Sprintf(`{metadata: {name: %s}, spec: {
		nodeSelector: {kubernetes.io/hostname: %s}, resourceClaims: [{name: gpu, resourceClaimName: %s}],
		containers: [{name: main, image: none, resources: {claims: [{name: gpu}]}}, {name: plain, image: none}]}}`, p.name, n.name, claim)).Do(u.t.Context()).Error())
	return p
}

func measuring(tree proctest.Tree, evict bool) option {
	return func(config *plugin.Config) {
		config.Procfs = tree.Procfs
		config.Usage = pods.UsageConfig{Interval: 20 * time.Millisecond, OveruseAfter: 100 * time.Millisecond, Evict: evict}
	}
}

func (p pod) use(tree proctest.Tree, pid, memoryMiB int) {
	tree.Set(pid, proctest.InPod(string(p.object().UID)), proctest.Client(firstGPU, pid, memoryMiB))
}

func (n *node) awaitMetric(t *testing.T, name string, p pod, want ...float64) {
	t.Helper()
	eventually(t, func() error {
		families, err := n.plugin.Metrics().Gather()
		var got []float64
		for _, family := range families {
			for _, metric := range family.GetMetric() {
				for _, label := range metric.GetLabel() {
					if family.GetName() == "intel_gpu_dra_"+name && label.GetName() == "pod_name" && label.GetValue() == p.name {
						got = append(got, metric.GetGauge().GetValue())
					}
				}
			}
		}
		return errors.Join(err, differs(want, got))
	})
}

func (n *node) usage() (report usageapi.Report, err error) {
	answer := httptest.NewRecorder()
	n.plugin.Program.(*plugin.Plugin).Routes()["GET "+usageapi.Route](answer, nil)
	err = json.Unmarshal(answer.Body.Bytes(), &report)
	return report, err
}

// awaitScans returns once the plugin has finished some scans that began after the call.
func (n *node) awaitScans(t *testing.T, count int) {
	t.Helper()
	for range count + 1 {
		since := time.Now()
		eventually(t, func() error {
			report, err := n.usage()
			return errors.Join(err, unless(report.Time.After(since), "the last scan was at %s", report.Time))
		})
	}
}

func TestOveruseIsOnlyReportedUnlessTheAdminChoosesEviction(t *testing.T) {
	t.Parallel()
	tree := proctest.New(t)
	u, n := newTenant(t), shared.addBareNode(t, machineOf(t, "arc-pro-b60"), measuring(tree, false))
	var writes atomic.Int32
	through := newLine()
	through.tap = func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if request.Method != http.MethodGet && (strings.Contains(request.URL.Path, u.namespace) || strings.HasSuffix(request.URL.Path, n.statePath())) {
			writes.Add(1)
		}
		return next.RoundTrip(request)
	}
	n.launchPlugin(through)
	n.register(t)
	n.awaitServing(t)
	p := u.podUsing(n, u.addClaim("claim", oneGiBShare))
	n.prepare(t, p.scheduled())
	p.use(tree, 1, 1024)
	n.awaitMetric(t, "pod_memory_bytes", p, 1<<30)
	n.awaitScans(t, 6)
	n.awaitMetric(t, "pod_memory_exceeded", p, 0)

	p.use(tree, 1, 1025)
	awaitEvent(t, u.namespace, p.name, corev1.EventTypeWarning, "GPUMemoryExceeded", "uses 1025 MiB")
	n.awaitMetric(t, "pod_memory_exceeded", p, 1)
	before := writes.Load()
	p.use(tree, 1, 2000)
	n.awaitScans(t, 6)
	assert.NoError(t, errors.Join(differs(before, writes.Load()), differs(0, len(n.state(t).Spec.OverusingPods))))
	p.mustStay()
}

func TestEvictionForOveruseSparesOthersAndHonoursBudgets(t *testing.T) {
	t.Parallel()
	tree := proctest.New(t)
	u, n := newTenant(t), newNode(t, "flex-170", measuring(tree, true))
	claim := u.addClaim("claim", oneGiBShare)
	greedy, modest := u.podUsing(n, claim), u.podUsing(n, claim)
	greedy.scheduled()
	n.prepare(t, modest.scheduled())
	budget := greedy.protect()

	greedy.use(tree, 1, 900)
	modest.use(tree, 2, 200)
	awaitEvent(t, u.namespace, greedy.name, corev1.EventTypeWarning, "EvictionFailed", "the 2 pods of its share use 1100 MiB of 1 GiB")
	greedy.mustStay()
	remove(t, budget)
	greedy.awaitEviction()
	n.awaitState(t, func(state *v1alpha2.GpuAllocationState) error { return differs(0, len(state.Spec.OverusingPods)) })
	modest.mustStay()
}

// work has a process of the pod use a function of the simulated kernel, and shows it in the tree.
func (p pod) work(n *node, tree proctest.Tree, process sim.Process, node string) io.Closer {
	p.t.Helper()
	process.Descriptors = []string{"0"}
	file, err := n.kernel.OpenIn(process, node, p.name)
	assert.NoError(p.t, err)
	text, err := n.kernel.Procfs().ReadFile(process.PID + "/fdinfo/0")
	pid, notANumber := strconv.Atoi(process.PID)
	assert.NoError(p.t, errors.Join(err, notANumber))
	tree.Set(pid, proctest.InPod(string(p.object().UID)), string(text))
	return file
}

func TestAShareOfNoSizeIsEvictedFromBookedMemoryOnTheBackport(t *testing.T) {
	t.Parallel()
	tree := proctest.New(t)
	u, n := newTenant(t), newNode(t, "flex-170", measuring(tree, true))
	unsized := u.podUsing(n, u.addClaim("unsized", "deviceClassName: gpu-shared.intel.com"))
	n.prepare(t, unsized.scheduled())
	unsized.work(n, tree, sim.Process{PID: "1", MemoryMiB: 13312}, "renderD128")
	n.awaitMetric(t, "pod_memory_bytes", unsized, 13<<30)
	n.awaitScans(t, 6)
	n.awaitMetric(t, "pod_memory_exceeded", unsized, 0)

	sized := u.podUsing(n, u.addClaim("sized", oneGiBShare))
	n.prepare(t, sized.scheduled())
	awaitEvent(t, u.namespace, unsized.name, corev1.EventTypeWarning, "GPUMemoryExceeded", "only the 13224 MiB that nobody has booked")
	unsized.awaitEviction()
	sized.mustStay()
}

func TestTheTimeOfAVFOfXeIsMeasuredWhileItIsOpen(t *testing.T) {
	t.Parallel()
	tree := proctest.New(t)
	u, n := newTenant(t), shared.addBareNode(t, machineOf(t, "arc-pro-b60"), measuring(tree, false))
	n.options = append(n.options, func(config *plugin.Config) { config.Perf = n.kernel })
	n.startPlugin(t)
	p := u.podUsing(n, u.addClaim("claim", anyVF))
	n.prepare(t, p.scheduled())
	n.awaitScans(t, 2)
	assert.NoError(t, differs(0, n.kernel.Status().PerfEvents))

	file := p.work(n, tree, sim.Process{PID: "1", BusyPercent: 50}, n.kernel.Status().GPUs[0].VFs[0].Nodes[0])
	eventually(t, func() error {
		report, err := n.usage()
		if err != nil || len(report.Uses) != 1 {
			return errors.Join(err, differs(1, len(report.Uses)))
		}
		millicores, _ := report.Uses[0].Millicores()
		return unless(millicores > 490 && millicores < 510, "the pod uses %+v", report.Uses[0])
	})
	assert.NoError(t, file.Close())
	tree.End(1)
	eventually(t, func() error { return differs(0, n.kernel.Status().PerfEvents) })
}

// This runtime names no CDI devices, as older ones do not.
func TestLimitsAcrossAnUpdateOfThePlugin(t *testing.T) {
	t.Parallel()
	runtime := nritest.New(t)
	u, n := newTenant(t), shared.addBareNode(t, machineOf(t, "arc-pro-b60"), func(config *plugin.Config) { config.NRISocket = runtime.Socket })
	n.kernel.OfferDMem(true)
	n.startPlugin(t)
	awaitEvent(t, metav1.NamespaceDefault, n.name, corev1.EventTypeWarning, "MemoryNotEnforced", "enable NRI")
	claim := u.addClaim("claim", oneGiBShare)
	first := u.podUsing(n, claim)
	assert.NoError(t, runtime.Listen())
	n.prepare(t, first.scheduled())

	create := func(p pod, name string, cdiIDs ...string) {
		assert.NoError(t, runtime.Run(t.Context(), u.namespace, p.name, string(p.object().UID), name, cdiIDs...))
	}
	create(first, "main")
	create(first, "plain")
	want := map[string]string{first.name + "/main": fmt.Sprint("drm/", firstGPU, "/vram0 ", 1<<30), first.name + "/plain": ""}
	eventually(t, func() error { return differs(want, runtime.Limits()) })

	restart := func(podUID string) {
		n.options = append(n.options, withPodUID(podUID))
		n.launchPlugin(newLine())
		accept(t, func() *grpc.ClientConn { return n.connect(t, "plugins_registry", names.Driver+"-"+podUID+"-reg.sock") })
	}
	assert.NoError(t, n.plugin.kill())
	restart("old")
	n.awaitServing(t)

	// Containers start all through the handover.
	second, old := u.podUsing(n, claim), n.plugin
	id := cdi.ID(string(second.scheduled().UID), 0)
	t.Cleanup(func() { assert.NoError(t, old.stop()) })
	restart("new")
	eventually(t, func() error {
		create(second, "brief", id)
		assert.NoError(t, runtime.Stop(t.Context(), second.name+"/brief"))
		return n.plugin.Ready()
	})
	create(second, "main")
	half := fmt.Sprint("drm/", firstGPU, "/vram0 ", 1<<29)
	want[first.name+"/main"], want[second.name+"/main"] = half, half
	eventually(t, func() error { return differs(want, runtime.Limits()) })
	offers, err := n.offers(t)
	assert.NoError(t, errors.Join(err, differs(new(false), offers[names.Device(arc0)+"-shared"].Attributes[names.AttrMemoryEnforced].BoolValue)))
}

func TestUsageAndLimitsTakeOnlyThePrivilegeThatIsAskedFor(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		"{}":                       "/proc /var/run/nri",
		"plugin: {makeVFs: false}": "/proc /var/run/nri",
		"plugin: {makeVFs: false, usage: {enabled: true}}":            "/proc /var/run/nri DAC_READ_SEARCH PERFMON SYS_PTRACE",
		"plugin: {usage: {enabled: false}, limits: {enabled: false}}": "/proc",
	} {
		pod := pluginPod(t, values)
		var got []string
		for _, volume := range pod.Volumes {
			if volume.Name == "proc" || volume.Name == "nri" {
				got = append(got, volume.HostPath.Path)
			}
		}
		if capabilities := pod.Containers[0].SecurityContext.Capabilities; capabilities != nil {
			for _, added := range capabilities.Add {
				got = append(got, string(added))
			}
		}
		slices.Sort(got)
		assert.NoError(t, differs(want, strings.Join(got, " ")))
	}
	assert.NoError(t, refusedWith("plugin.usage.enabled=true", errorOf(render(t, "plugin: {makeVFs: false, overuse: {evict: true}}"))))
}
