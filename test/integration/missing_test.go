//go:build integration

package integration

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// awaitMissing waits until a GPU is listed with no offer and one reason.
func (n *node) awaitMissing(t *testing.T, uid, reason string) {
	t.Helper()
	n.awaitState(t, func(state *v1alpha2.GpuAllocationState) error {
		gpu := state.Spec.AllocatableDevices[uid]
		return errors.Join(differs(uid, gpu.UID), differs(0, len(gpu.Offers)), differs(map[string]bool{reason: true}, state.Spec.TaintedDevices[uid].Reasons))
	})
}

// awaitOnly waits until the GpuAllocationState lists just these GPUs, and no taint.
func (n *node) awaitOnly(t *testing.T, uids ...string) {
	t.Helper()
	n.awaitState(t, func(state *v1alpha2.GpuAllocationState) error {
		return errors.Join(differs(sets.New(uids...), sets.KeySet(state.Spec.AllocatableDevices)), differs(0, len(state.Spec.TaintedDevices)))
	})
}

func (n *node) untaint(t *testing.T, uid string) {
	t.Helper()
	mergePatch(t, n.statePath(), `{spec: {taintedDevices: {"`+uid+`": null}}}`)
}

// flushEvents makes a GPU sick. Events go out in order, so all earlier ones have arrived when it returns.
func (n *node) flushEvents(t *testing.T, uid string) {
	t.Helper()
	assert.NoError(t, n.kernel.Inject(fault(sim.FaultHeat, uid)))
	n.awaitEvent(t, corev1.EventTypeWarning, names.ReasonOverheated, uid)
}

func TestAMissingGPUStaysInSightUntilItIsDismissed(t *testing.T) {
	t.Parallel()
	for kind, reason := range map[sim.FaultKind]string{
		sim.FaultVanish: names.ReasonVanished, sim.FaultUnbind: names.ReasonUnbound, sim.FaultSurvivability: names.ReasonSurvivability,
	} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			n := newNode(t, "arc-pro-b60:2", brisk)
			// That a GPU is no longer wedged is no recovery if it is gone.
			assert.NoError(t, n.kernel.Inject(fault(sim.FaultWedged, arc0)))
			n.awaitReasons(t, arc0, names.ReasonWedged)
			assert.NoError(t, n.kernel.Inject(fault(kind, arc0)))
			n.awaitMissing(t, arc0, reason)
			remove(t, n.statePath())
			n.awaitMissing(t, arc0, reason)

			assert.NoError(t, n.plugin.kill())
			remove(t, n.statePath())
			n.kernel.Reboot()
			assert.NoError(t, n.kernel.Inject(fault(kind, arc0)))
			n.startPlugin(t)
			n.awaitMissing(t, arc0, reason)

			status, err := kubectlGPU(t, "status", n.name)
			assert.NoError(t, errors.Join(err, contains(status, " dead "),
				errorOf(kubectlGPU(t, "untaint", n.name, names.Address(arc0), "--reason", reason))))
			n.awaitOnly(t, arc1)
			n.awaitEvent(t, corev1.EventTypeNormal, "GPUForgotten", arc0)
			n.flushEvents(t, arc1)
			assert.NoError(t, differs(int32(0), n.eventCount(t, "GPURecovered")))
		})
	}
}

func TestADismissalWaitsForTheGPUsClaimAndNeedsNoPlugin(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), newNode(t, "flex-170:2", brisk)
	p := u.podWithClaim(n, u.addClaim("gpu", wholeGPU+", "+on(flex0)))
	running := n.run(t, p.scheduled())
	assert.NoError(t, n.kernel.Inject(fault(sim.FaultVanish, flex0)))
	n.awaitReasons(t, flex0, names.ReasonVanished)
	n.awaitOffers(t, flex0, "")

	assert.NoError(t, n.plugin.stop())
	n.untaint(t, flex0)
	for range 2 {
		n.restartPlugin(t)
		n.awaitReasons(t, flex0)
		n.awaitTaints(t, flex0, names.ReasonVanished, names.ReasonRetired)
	}
	status, err := kubectlGPU(t, "status", n.name)
	assert.NoError(t, errors.Join(err, contains(status, " dead ")))
	running.end(t)
	p.remove()
	n.awaitOnly(t, flex1)
	n.awaitEvent(t, corev1.EventTypeNormal, "GPUForgotten", "an admin has dismissed it")
	assert.NoError(t, differs(int32(1), n.eventCount(t, names.ReasonVanished)))
}

func TestACardThatIsMovedOrSwappedNeedsNoAdmin(t *testing.T) {
	t.Parallel()
	for uid, gpu := range map[string]sim.GPU{flex1: {Preset: "flex-170", Address: names.Address(flex1)}, arc0: {Preset: "arc-pro-b60"}} {
		t.Run(uid, func(t *testing.T) {
			t.Parallel()
			n := newNode(t, "flex-170", brisk)
			assert.NoError(t, n.plugin.stop())
			var err error
			n.kernel, err = sim.New(sim.Machine{GPUs: []sim.GPU{gpu}}, sim.Options{})
			assert.NoError(t, err)
			n.kernel.Reboot()
			n.startPlugin(t)
			n.awaitOnly(t, uid)
			n.awaitEvent(t, corev1.EventTypeNormal, "GPUForgotten", uid)
			assert.NoError(t, differs(int32(0), n.eventCount(t, names.ReasonVanished)))
		})
	}
}

func TestVFsThatTheirMakerRemovesAreNoFault(t *testing.T) {
	t.Parallel()
	n := shared.addNode(t, sim.Machine{GPUs: []sim.GPU{{Preset: "flex-170", ExistingVFs: 2}}}, brisk)
	assert.NoError(t, n.kernel.Sysfs().WriteFile(sysfs.Device(names.Address(flex0), "sriov_numvfs"), []byte("0")))
	n.awaitOnly(t, flex0)
	n.flushEvents(t, flex0)
	assert.NoError(t, differs([]int32{0, 0}, []int32{n.eventCount(t, names.ReasonVanished), n.eventCount(t, "GPURecovered")}))
}
