//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/test/e2e/framework"
)

func TestGPUWithoutADriverIsExplainedAndComesBack(t *testing.T) {
	f := framework.Exclusive(t)
	// Only a uevent can then tell the plugin in time.
	f.Configure("plugin.rescanInterval=1h", "plugin.clearAfter=1h", "plugin.taintEffects.HardwareUnbound=None")
	gpu := f.GPUs(framework.B60)[0]
	f.Simulator().AwaitNoVFs(gpu)
	plugin := f.DriverPod(framework.Plugin)

	bind := f.Simulator().Inject("unbind", gpu.Address, "")
	f.AwaitNodeEvent(discovery.NoDriver, "Cure: load xe or i915")
	f.Eventually("the finding", func() error {
		return framework.Differ("findings of the GPU", true, slices.ContainsFunc(f.State().Findings, func(finding v1alpha2.Finding) bool {
			return finding.PCIAddress == gpu.Address && finding.Reason == discovery.NoDriver && finding.Cure != ""
		}))
	})
	if table := f.InPlugin("kubelet-plugin", "discover"); !strings.Contains(table, "no kernel driver is bound") {
		t.Errorf("discover does not explain the GPU:\n%s", table)
	}
	waiting := f.Pod("waiting", f.Claim(framework.Whole(gpu)))
	waiting.ExpectUnschedulable()

	bind()
	waiting.Expect(whole(gpu))
	expectSamePod(f, plugin)
}

func TestRulesApplyUnderRunningClaims(t *testing.T) {
	f := framework.Exclusive(t)
	gpus := f.GPUs(framework.Flex, framework.B60)
	excluded, limited := gpus[0], gpus[1]
	tenant := f.Pod("tenant", f.Claim(framework.VF(excluded, 1024)))
	tenant.Expect(vf(excluded, 1024))
	plugin, unchanged := f.DriverPod(framework.Plugin), f.Simulator().Watch(excluded)

	if err := f.TryConfigure("plugin.rules[0].maxShares=-1"); err == nil || !strings.Contains(err.Error(), "rules/0/maxShares") {
		t.Errorf("A bad rule gave %v, want an error with its path", err)
	}
	f.Configure("plugin.rules[0].gpus={"+excluded.Address+"}", "plugin.rules[0].exclude=true",
		"plugin.rules[1].gpus={b60}", "plugin.rules[1].modes={shared}", "plugin.rules[1].maxShares=1")
	f.Eventually("only the offer in use, and the allowed one, to be left", func() error {
		return errors.Join(
			framework.Differ("number of offers of the excluded GPU", 1, len(f.Offers(excluded))),
			framework.Differ("offers", []string{names.Device(limited.UID) + "-shared"}, slices.Collect(maps.Keys(f.Offers(limited)))))
	})
	f.AwaitTaints(excluded, names.ReasonRetired)
	f.AwaitTaints(limited)
	f.Pod("first", f.Claim(framework.Share(limited, 1024, 10))).Expect(share(limited, 1024, 10))
	f.Pod("second", f.Claim(framework.Share(limited, 1024, 10))).ExpectUnschedulable()

	tenant.Expect(vf(excluded, 1024))
	f.Must(unchanged())
	expectSamePod(f, plugin)
}

func TestSnapshotBootsTheSameGPUs(t *testing.T) {
	f := framework.Exclusive(t)
	file := filepath.Join(t.TempDir(), "snapshot.yaml")
	f.Must(os.WriteFile(file, []byte(f.InPlugin("kubelet-plugin", "snapshot")), 0o600))
	machine, err := sim.LoadMachine(file)
	f.Must(err)
	kernel, err := sim.New(machine, sim.Options{})
	f.Must(err)
	describe := func(status sim.Status) (lines []string) {
		for _, gpu := range status.GPUs {
			lines = append(lines, fmt.Sprint(gpu.Address, gpu.DeviceID, gpu.Kernel, gpu.MemoryMiB, gpu.Nodes))
		}
		return lines
	}
	f.Must(framework.Differ("GPUs", describe(f.Simulator().Status()), describe(kernel.Status())))
}
