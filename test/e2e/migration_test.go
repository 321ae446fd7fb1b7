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
