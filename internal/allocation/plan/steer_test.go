package plan_test

import (
	"testing"
	"time"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func oneGPU() v1alpha2.GpuAmounts { return v1alpha2.GpuAmounts{GPUs: new(int64(1))} }

func TestAPodIsSteeredToTheGPUForWhichItsQuotaIsEnough(t *testing.T) {
	for name, change := range map[string]option{"gated": all(), "with no gate": ungated} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, "arc-pro-b60:2,flex-170:2")
			object := c.limit(memory("30Gi"))
			c.run("pod", whole(2), change)
			assert.Equal(t, placement{"pod": "a"}, c.Placement())
			assert.Equal(t, uint64(2000), c.reservedMillicores())
			assert.Equal(t, int64(2*14248<<20), object.Status.Allocated.Memory.Value())
			assert.Equal(t, 0, c.holds())
		})
	}
}

func TestSharesAreSteeredToTheGPUThatTheirNamespaceIsOn(t *testing.T) {
	c := newCluster(t, "flex-170:3")
	c.limit(oneGPU())
	c.run("other", share(700), in("other"))
	c.run("first", share(400))
	for _, name := range []string{"second", "third", "fourth"} {
		c.add(name, share(250))
	}
	c.Plan()
	c.Restart()
	c.Settle()
	assert.Equal(t, placement{"other": "a", "first": "a", "second": "a", "third": "a"}, c.Placement())
	assert.Equal(t, uint64(900), c.reservedMillicores())
	assert.Equal(t, 0, c.holds())
}

func TestASteeredPodWaitsForTheTaintButNotForEver(t *testing.T) {
	c := newCluster(t, "arc-pro-b60,flex-170")
	c.limit(memory("16Gi"))
	c.Nodes["a"].Silent = true
	c.run("pod", whole(1))
	assert.Equal(t, placement{}, c.Placement())
	assert.Equal(t, 1, c.holds())
	c.Now = c.Now.Add(2 * time.Minute)
	c.Settle()
	assert.Equal(t, 0, c.holds())
}

func TestTwoNamespacesAreSteeredPastEachOther(t *testing.T) {
	c := newCluster(t, "flex-170:3")
	c.limit(oneGPU())
	c.limit(oneGPU()).Namespace = "other"
	c.run("theirs", share(600), in("other"))
	c.run("ours", share(600))
	c.add("our-second", share(100))
	c.add("their-second", share(100), in("other"))
	c.add("our-third", share(100))
	c.Settle()
	assert.Equal(t, 5, len(c.Nodes["a"].State.Spec.AllocatedClaims))
	assert.Equal(t, 0, c.holds())
}

func TestAClaimThatATaintWouldNotSteerWaits(t *testing.T) {
	for name, change := range map[string]func(*resourceapi.ExactDeviceRequest){
		"all GPUs": func(r *resourceapi.ExactDeviceRequest) {
			r.AllocationMode, r.Count = resourceapi.DeviceAllocationModeAll, 0
		},
		"tolerates all": func(r *resourceapi.ExactDeviceRequest) {
			r.Tolerations = []resourceapi.DeviceToleration{{Operator: resourceapi.DeviceTolerationOpExists}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, "arc-pro-b60,flex-170")
			c.limit(memory("16Gi"))
			c.add("pod", whole(1))
			change(c.Claims["pod-0"].Spec.Devices.Requests[0].Exactly)
			c.Plan()
			assert.Equal(t, 0, c.holds())
			assert.Equal(t, true, c.isGated("pod"))
		})
	}
}

func TestAnIdleGPUThatTheQuotaCannotPayForCostsNoExtraVictim(t *testing.T) {
	c := newCluster(t, "flex-170:2")
	c.limit(oneGPU())
	for _, name := range []string{"w", "x", "y", "z"} {
		c.run(name, share(250))
	}
	c.run("urgent", share(250), priority(urgent))
	c.finish()
	assert.Equal(t, []string{"z"}, c.victims())
	assert.Equal(t, uint64(1000), c.reservedMillicores())
	assert.Equal(t, 0, c.holds())
}

func TestAPodPreemptsForTheOnlyGPUThatItsQuotaCanPayFor(t *testing.T) {
	c := newCluster(t, "arc-pro-b60,flex-170")
	c.limit(memory("16Gi"))
	c.run("first", whole(1), in("other"))
	c.run("filler", whole(1), in("other"))
	c.End("first")
	c.run("urgent", whole(1), priority(urgent))
	c.finish()
	assert.Equal(t, []string{"filler"}, c.victims())
	assert.Equal(t, uint64(1000), c.reservedMillicores())
	assert.Equal(t, 0, c.holds())
}
