//go:build integration

package integration

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/test/controlplane"
)

// checkPublished compares the slices, as the API server has stored them, with the GpuAllocationState's offers.
func checkPublished(t *testing.T, n *node, wantGPUs int) {
	t.Helper()
	offers, err := n.offers(t)
	assert.NoError(t, err)
	gpus := n.state(t).Spec.AllocatableDevices
	assert.NoError(t, differs(wantGPUs, len(gpus)))
	want := sets.New(names.MonitorOffer)
	for uid, gpu := range gpus {
		want.Insert(names.Device(uid), names.Device(uid)+"-shared", names.AdminOffer(uid))
		for _, listed := range gpu.Offers {
			want.Insert(listed.Name)
			device := offers[listed.Name]
			if len(device.ConsumesCounters) != 1 || ptr.Deref(device.AllowMultipleAllocations, false) == (listed.Mode == v1alpha2.ModeWhole) {
				t.Errorf("offer %s would overlap with others: %v", listed.Name, &device)
			}
		}
	}
	assert.NoError(t, differs(want, sets.KeySet(offers)))
}

func TestEveryPresetIsPublished(t *testing.T) {
	t.Parallel()
	for _, preset := range sim.Presets() {
		t.Run(preset.Name, func(t *testing.T) {
			var machine sim.Machine
			for i, kernel := range preset.Kernels {
				// A machine has one integrated GPU at most.
				if i == 0 || preset.MemoryMiB > 0 {
					machine.GPUs = append(machine.GPUs, sim.GPU{Preset: preset.Name, Kernel: kernel})
				}
			}
			checkPublished(t, shared.addNode(t, machine), len(machine.GPUs)*preset.GPUsPerCard)
		})
	}
}

func TestEveryGPUOfALargeNodeCanBeHad(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), newNode(t, "arc-pro-b60:16")
	checkPublished(t, n, 16)
	claim := u.podFromTemplate(n, u.addParams("all", "{count: 16}").ready()).scheduled()
	assert.NoError(t, differs(16, len(n.prepare(t, claim))))
}

func TestWithoutSharingGatesOnlyWholeGPUsAreOffered(t *testing.T) {
	for _, gate := range []string{"DRAConsumableCapacity", "DRAPartitionableDevices"} {
		t.Run(gate, func(t *testing.T) {
			c, err := startCluster(t.Context(), controlplane.Options{APIServerOnly: true, APIServerFlags: []string{"--feature-gates=" + gate + "=false"}})
			assert.NoError(t, err)
			t.Cleanup(c.Stop)
			n := c.addNode(t, sim.Machine{GPUs: []sim.GPU{{Preset: "flex-170"}}})
			offers, err := n.offers(t)
			assert.NoError(t, err)
			assert.NoError(t, differs(sets.New(names.Device(flex0), names.MonitorOffer), sets.KeySet(offers)))
			n.awaitCondition(t, v1alpha2.ConditionSharingAvailable, "False FeatureMissing the feature gate "+gate+" is off")
			message := n.state(t).StatusMessage
			assert.NoError(t, unless(strings.Contains(message, "shares and VFs are off: the feature gate "+gate+" is off"), "the status says %q", message))
		})
	}
}
