//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/test/e2e/framework"
)

func TestPodsOfTheDevicePluginRunUnchanged(t *testing.T) {
	f := framework.Exclusive(t)
	f.Configure("devicePlugin.sharedDevNum=3", "devicePlugin.monitoring.enabled=true")
	gpu := f.GPUs(framework.B60)[0]
	f.Pod("snooper", f.Claim(framework.From(names.ClassMonitor))).AwaitEvent("AdminAccessRequired", "adminAccess")
	first, second := f.PodWithLimit("first", "gpu.intel.com/xe"), f.PodWithLimit("second", "gpu.intel.com/xe")
	modern := f.Pod("modern", f.Parameters(parameters{Count: 1, Memory: 1024, ClassName: f.Class(true, gpu)}))
	third, monitor, whole := f.PodWithLimit("third", "gpu.intel.com/xe"), f.PodWithLimit("monitor", "gpu.intel.com/monitoring"), f.PodWithLimit("whole", "intel.com/gpu")
	for _, pod := range []*framework.Pod{first, second, third} {
		pod.Expect(share(gpu, 0, 333))
	}
	modern.Expect(share(gpu, 1024, 1))
	monitor.ExpectMonitor()
	whole.Expect(framework.Device{Mode: v1alpha2.ModeWhole})

	fourth := f.PodWithLimit("fourth", "gpu.intel.com/xe")
	fourth.ExpectUnschedulable()
	f.AwaitOutput("needs a share; the most free is 0 millicores, on node-1", "why", fourth.Name)
	f.Delete(first)
	fourth.Expect(share(gpu, 0, 333))
}

func TestAPodOfTheDevicePluginWithANodeNameHasItsGPU(t *testing.T) {
	f := framework.Exclusive(t)
	f.NewPod("pinned").Container("main").Limit("gpu.intel.com/xe").ByNodeName().Create().Expect(whole(f.GPUs(framework.B60)[0]))
}

func TestIntelsConsumableShares(t *testing.T) {
	f := framework.Exclusive(t)
	gpus := f.GPUs(framework.B60, framework.Flex)
	for _, c := range []struct {
		value string
		// The first two fit a GPU together, and the third not beside them.
		requests [3]framework.Request
		memory   uint64
	}{
		{"3", [3]framework.Request{framework.Whole(gpus[0]).Shares(2), framework.Whole(gpus[0]), framework.Whole(gpus[0])}, 0},
		{"unlimited", [3]framework.Request{framework.Whole(gpus[0]), framework.Whole(gpus[0]), framework.Whole(gpus[0]).Memory(30000)}, 0},
		{"memory", [3]framework.Request{framework.Whole(gpus[0]).Memory(6144), framework.Whole(gpus[0]).Memory(6144), framework.Whole(gpus[0])}, 6144},
	} {
		f.Configure("plugin.consumableShares=" + c.value)
		first, second := f.Pod("first", f.Claim(c.requests[0])), f.Pod("second", f.Claim(c.requests[1]))
		exclusive := f.Pod("exclusive", f.Parameters(parameters{Count: 1, Memory: 8192, ClassName: f.Class(false, gpus[1])}))
		first.Expect(share(gpus[0], c.memory, 1))
		second.Expect(share(gpus[0], c.memory, 1))
		exclusive.Expect(whole(gpus[1]))
		third, plain := f.Pod("third", f.Claim(c.requests[2])), f.Pod("plain", f.Parameters(parameters{Count: 1}))
		third.ExpectUnschedulable()
		plain.Expect(framework.Device{Mode: v1alpha2.ModeWhole})
		f.Delete(third, first, second, exclusive, plain)
	}
}

func TestAdminAccessAsAWayOfSharingIsInSight(t *testing.T) {
	f := framework.Exclusive(t)
	f.AllowAdminAccess()
	gpu := f.GPUs(framework.B60)[0]
	neighbour := f.Pod("neighbour", f.Claim(framework.Share(gpu, 1024, 100)))
	neighbour.Expect(share(gpu, 1024, 100))
	pods := []*framework.Pod{f.Pod("transcode", f.Claim(framework.From(names.ClassWhole).All().AdminAccess())), f.Pod("detect", f.Claim(framework.Whole(gpu).All().AdminAccess()))}
	for _, pod := range pods {
		pod.AwaitRunning()
		f.AwaitOutput(pod.Name+`\(admin\)`, "status")
		f.AwaitOutput(pod.Name+" +"+f.Node+" +"+gpu.Address+" +admin +0/-", "top")
	}
	f.AwaitOutput("Drained", "drain", f.Node, gpu.Address)
	t.Cleanup(func() { f.AwaitOutput("no longer", "untaint", f.Node, "--reason", "Drained") })
	for _, pod := range append(pods, neighbour) {
		pod.AwaitGone()
	}
}

func TestByPathAllShowsTheLinksOfEveryGPU(t *testing.T) {
	f := framework.Exclusive(t)
	f.Configure("plugin.byPath=all")
	gpus := f.GPUs(framework.B60, framework.Flex)
	pod := f.PodWithLimit("tenant", "gpu.intel.com/xe")
	pod.AwaitRunning()
	seen, err := pod.Exec("main", `cd /dev/dri/by-path; for link in *-render; do if [ -c $link ]; then echo has $link; else echo lacks $link; fi; done`)
	f.Must(err)
	for _, want := range []string{"has pci-" + gpus[0].Address, "lacks pci-" + gpus[1].Address} {
		if !strings.Contains(seen, want) {
			t.Errorf("The container sees\n%swant %q", seen, want)
		}
	}
}

func TestClassicManifestsRunOnceMigrated(t *testing.T) {
	f := framework.Exclusive(t)
	manifests, err := f.KubectlGPU("migrate", "-f", filepath.Join(f.Root, "internal/kubectlgpu/migrate/testdata/classic.yaml"))
	f.Must(err)
	file := filepath.Join(t.TempDir(), "migrated.yaml")
	f.Must(os.WriteFile(file, []byte(manifests), 0o600))
	worker := f.Apply(file)[0]
	worker.AwaitRunning()
	worker.HoldDevices("main")
	worker.Expect(share(framework.GPU{}, 2048, 200), vf(framework.GPU{}, 1024))
}
