//go:build integration

package integration

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	healthpb "k8s.io/kubelet/pkg/apis/dra-health/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/xpumd/xpumdtest"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/test/controlplane"
)

// The first GPUs of a machine of B60s.
const (
	arc0 = "0000:03:00.0-0xe211"
	arc1 = "0000:04:00.0-0xe211"
)

// awaitReasons waits until the GpuAllocationState has exactly these reasons for a GPU.
func (n *node) awaitReasons(t *testing.T, uid string, reasons ...string) {
	t.Helper()
	n.awaitState(t, func(state *v1alpha2.GpuAllocationState) error {
		return differs(reasons, slices.Sorted(maps.Keys(state.Spec.TaintedDevices[uid].Reasons)))
	})
}

// awaitEffect waits until a reason has an effect on the offers whose names start with prefix, and is
// on no others.
func (n *node) awaitEffect(t *testing.T, prefix, reason string, effect resourceapi.DeviceTaintEffect) {
	t.Helper()
	eventually(t, func() error {
		offers, err := n.offers(t)
		want, got := map[string]resourceapi.DeviceTaintEffect{}, map[string]resourceapi.DeviceTaintEffect{}
		for name, offer := range offers {
			if strings.HasPrefix(name, prefix) {
				want[name] = effect
			}
			if i := slices.IndexFunc(offer.Taints, func(taint resourceapi.DeviceTaint) bool { return taint.Key == "gpu.intel.com/"+reason }); i >= 0 {
				got[name] = offer.Taints[i].Effect
			}
		}
		return errors.Join(err, differs(want, got), unless(len(want) > 0, "no offer starts with %s", prefix))
	})
}

// healthStream is the kubelet's end of the stream from which pods get their devices' health.
type healthStream struct {
	t    *testing.T
	next func() (*healthpb.NodeWatchResourcesResponse, error)
}

func (n *node) watchHealth(t *testing.T) healthStream {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	t.Cleanup(cancel)
	stream, err := healthpb.NewDRAResourceHealthClient(n.dial(t)).NodeWatchResources(ctx, &healthpb.NodeWatchResourcesRequest{})
	assert.NoError(t, err)
	return healthStream{t, stream.Recv}
}

func (s healthStream) await(uid string, health healthpb.HealthStatus, text string) {
	s.t.Helper()
	for {
		response, err := s.next()
		if err != nil {
			s.t.Fatalf("waiting for %s to be %s with %q: %v", uid, health, text, err)
		}
		if slices.ContainsFunc(response.GetDevices(), func(device *healthpb.DeviceHealth) bool {
			return device.GetDevice().GetDeviceName() == names.Device(uid) && device.GetHealth() == health && strings.Contains(device.GetMessage(), text)
		}) {
			return
		}
	}
}

func (p pod) awaitEviction() {
	p.t.Helper()
	p.await(func(object *corev1.Pod) error {
		return unless(object.DeletionTimestamp != nil, "%s is not evicted", p.name)
	})
}

func (p pod) mustStay() {
	p.t.Helper()
	assert.NoError(p.t, unless(p.object().DeletionTimestamp == nil, "%s is evicted", p.name))
}

func TestASickGPUIsTaintedUntilItIsWell(t *testing.T) {
	t.Parallel()
	for kind, c := range map[sim.FaultKind]struct {
		reason string
		effect resourceapi.DeviceTaintEffect
	}{
		sim.FaultWedged:        {names.ReasonWedged, "NoExecute"},
		sim.FaultSurvivability: {names.ReasonSurvivability, "NoExecute"},
		sim.FaultVanish:        {names.ReasonVanished, "NoExecute"},
		sim.FaultUnbind:        {names.ReasonUnbound, "NoSchedule"},
		sim.FaultGPUHealth:     {names.ReasonCritical, "NoSchedule"},
		sim.FaultHeat:          {names.ReasonOverheated, "NoSchedule"},
		sim.FaultAER:           {names.ReasonPCIeErrors, "NoSchedule"},
	} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			u, n := newTenant(t), newNode(t, "arc-pro-b60:2", brisk, func(config *plugin.Config) { config.RetireAfter = patience })
			p := u.podWithClaim(n, u.addClaim("gpu", wholeGPU+", "+on(arc0)))
			n.run(t, p.scheduled())
			health := n.watchHealth(t)
			health.await(arc0, healthpb.HealthStatus_HEALTHY, "")

			assert.NoError(t, n.kernel.Inject(fault(kind, arc0)))
			n.awaitEffect(t, names.Device(arc0), c.reason, c.effect)
			n.awaitReasons(t, arc0, c.reason)
			n.awaitCondition(t, v1alpha2.ConditionGPUsHealthy, "False GPUUnhealthy GPU "+arc0)
			n.awaitEvent(t, corev1.EventTypeWarning, c.reason, arc0)
			health.await(arc0, healthpb.HealthStatus_UNHEALTHY, c.reason)
			if c.effect == resourceapi.DeviceTaintEffectNoExecute {
				p.awaitEviction()
			} else {
				defer p.mustStay()
			}

			assert.NoError(t, n.kernel.Clear(fault(kind, arc0)))
			n.awaitEvent(t, corev1.EventTypeNormal, "GPURecovered", c.reason)
			n.awaitReasons(t, arc0)
			n.awaitCondition(t, v1alpha2.ConditionGPUsHealthy, "True")
			n.awaitTaints(t, arc0)
			health.await(arc0, healthpb.HealthStatus_HEALTHY, "")
		})
	}
}

func TestTheEffectOfAReasonCanBeSet(t *testing.T) {
	t.Parallel()
	s := addSettings(t, "taintEffects: {HardwareWedged: NoSchedule}")
	n := newNode(t, "flex-170", s.use)
	mergePatch(t, n.statePath(), `{spec: {taintedDevices: {"`+flex0+`": {reasons: {Maintenance: true}}}}}`)
	assert.NoError(t, n.kernel.Inject(fault(sim.FaultWedged, flex0)))
	n.awaitEffect(t, names.Device(flex0), names.ReasonWedged, "NoSchedule")
	n.awaitEffect(t, names.Device(flex0), "Maintenance", "NoSchedule")

	s.set("taintEffects: {Maintenance: None}")
	n.awaitEffect(t, names.Device(flex0), names.ReasonWedged, "NoExecute")
	n.awaitEffect(t, names.Device(flex0), "Maintenance", "None")
	n.awaitReasons(t, flex0, names.ReasonWedged, "Maintenance")
}

func TestAPluginThatKnowsNoSettingsEvictsNobody(t *testing.T) {
	t.Parallel()
	s := addSettings(t, "taintEffects: {HardwareWedged: NoSchedule}")
	n := newNode(t, "flex-170", s.use)
	assert.NoError(t, n.plugin.stop())
	s.set("taintEffects: {HardwareWedged: NoShedule}")
	assert.NoError(t, n.kernel.Inject(fault(sim.FaultWedged, flex0)))
	n.startPlugin(t)
	n.awaitEffect(t, names.Device(flex0), names.ReasonWedged, "NoSchedule")

	s.set("taintEffects: {}")
	n.awaitEffect(t, names.Device(flex0), names.ReasonWedged, "NoExecute")
}

func TestAPodOfALostClaimIsEvictedThoughItsStatusComesLate(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), newNode(t, "flex-170")
	name := u.addClaim("claim", wholeGPU)
	prompt, late := u.podUsing(n, name), u.podUsing(n, name)
	prompt.scheduled()
	claim := late.scheduled()
	n.reservation(t, claim)
	assert.NoError(t, n.plugin.stop())

	const running = `{status: {containerStatuses: [{name: main, state: {running: {startedAt: "2026-01-01T00:00:00Z"}}}]}}`
	mergePatch(t, prompt.path()+"/status", running)
	mergePatch(t, n.statePath(), fmt.Sprintf(`{spec: {lostClaims: {%q: {cause: passed on, startedBefore: "2026-01-02T00:00:00Z"}}}}`, claim.UID))
	prompt.awaitEviction()
	late.mustStay()
	mergePatch(t, late.path()+"/status", running)
	late.awaitEviction()
}

func TestARestartNeitherLiftsNorRepeatsAReason(t *testing.T) {
	t.Parallel()
	n := newNode(t, "arc-pro-b60:3")
	assert.NoError(t, errors.Join(n.kernel.Inject(fault(sim.FaultWedged, arc0)), n.kernel.Inject(fault(sim.FaultVanish, arc1))))
	for uid, reason := range map[string]string{arc0: names.ReasonWedged, arc1: names.ReasonVanished} {
		n.awaitReasons(t, uid, reason)
		n.awaitEffect(t, names.Device(uid), reason, "NoExecute")
		n.awaitEvent(t, corev1.EventTypeWarning, reason, uid)
	}
	// From here on, only the GpuAllocationState knows of one of the two.
	assert.NoError(t, n.kernel.Clear(fault(sim.FaultWedged, arc0)))
	states, err := shared.GPU.GpuV1alpha2().GpuAllocationStates(driverNamespace).Watch(t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=" + n.name})
	assert.NoError(t, err)
	defer states.Stop()
	before, err := n.offers(t)
	assert.NoError(t, err)

	n.restartPlugin(t)
	const last = "0000:05:00.0-0xe211"
	assert.NoError(t, n.kernel.Inject(fault(sim.FaultSurvivability, last)))
	n.awaitEvent(t, corev1.EventTypeWarning, names.ReasonSurvivability, last)
	n.awaitReasons(t, last, names.ReasonSurvivability)
	n.awaitEffect(t, names.Device(last), names.ReasonSurvivability, "NoExecute")
	for event := range states.ResultChan() {
		taints := event.Object.(*v1alpha2.GpuAllocationState).Spec.TaintedDevices
		assert.NoError(t, unless(taints[arc0].Reasons[names.ReasonWedged] && taints[arc1].Reasons[names.ReasonVanished], "a reason was lifted: %v", taints))
		if len(taints) == 3 {
			break
		}
	}
	// A taint that was lifted for a moment would have a later time.
	after, err := n.offers(t)
	assert.NoError(t, errors.Join(err, differs(before[names.Device(arc0)].Taints, after[names.Device(arc0)].Taints)))
	assert.NoError(t, differs([]int32{1, 1, 0}, []int32{n.eventCount(t, names.ReasonWedged), n.eventCount(t, names.ReasonVanished), n.eventCount(t, "GPURecovered")}))
}

func TestXpumdAddsWhatItKnowsWhileItIsThere(t *testing.T) {
	t.Parallel()
	daemon := xpumdtest.New(t)
	daemon.Stop()
	u, n := newTenant(t), newNode(t, "flex-170:2", brisk, func(config *plugin.Config) { config.XpumdSocket = daemon.Socket })
	n.run(t, u.podWithClaim(n, u.addClaim("both", wholeGPU+", count: 2")).scheduled())

	daemon.Report(xpumdtest.Device{PCIAddress: names.Address(flex1), Health: []xpumdtest.Health{{Domain: "memory", Severity: xpumdtest.Critical, Reason: "ecc"}}})
	daemon.Start()
	n.awaitEffect(t, names.Device(flex1), names.ReasonXpumd, "NoSchedule")
	n.awaitEvent(t, corev1.EventTypeWarning, names.ReasonXpumd, "memory: ecc")

	daemon.Stop()
	n.awaitTaints(t, flex1)
	n.awaitReasons(t, flex1)
	assert.NoError(t, n.plugin.Ready())
}

func TestAGPUThatCannotMakeVFsFreesOnlyAWorkloadsPod(t *testing.T) {
	t.Parallel()
	u, n, elsewhere := newTenant(t), newNode(t, "flex-170"), newNode(t, "flex-170")
	vf := u.addParams("vf", "{count: 1, type: vf}").ready()
	sibling := n.run(t, u.podFromTemplate(n, vf).scheduled())
	// The taint must wait until both pods are here.
	hang, failure := sim.Fault{Kind: sim.FaultWriteHangs, Path: "reset"}, fault(sim.FaultProbeFails, flex0)
	assert.NoError(t, errors.Join(n.kernel.Inject(hang), n.kernel.Inject(failure)))
	bare := u.podFromTemplate(n, vf)
	n.reservation(t, bare.scheduled())

	label := "{metadata: {labels: {" + u.namespace + ": allowed}}}"
	mergePatch(t, n.path(), label)
	assert.NoError(t, post(shared.Clients, "/apis/apps/v1/namespaces/"+u.namespace+"/replicasets", fmt.Sprintf(`{metadata: {name: web}, spec: {
		selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {nodeSelector: {%s: allowed},
		containers: [{name: main, image: none}], resourceClaims: [{name: gpu, resourceClaimTemplateName: vf}]}}}}`, u.namespace)).Do(t.Context()).Error())
	replica := u.awaitReplica(n)
	mergePatch(t, elsewhere.path(), label)
	assert.NoError(t, n.kernel.Clear(hang))

	replica.awaitEviction()
	awaitEvent(t, u.namespace, replica.name, corev1.EventTypeWarning, "EvictedToRetryElsewhere", "its VF cannot be made")
	elsewhere.run(t, u.awaitReplica(elsewhere).scheduled())
	n.awaitEffect(t, names.Device(flex0)+"-vf", names.ReasonVFsFailing, "NoSchedule")
	n.awaitReasons(t, flex0, names.ReasonVFsFailing)
	n.watchHealth(t).await(flex0, healthpb.HealthStatus_HEALTHY, "")

	claim := bare.scheduled()
	bare.awaitRefusal(claim.Name, "VFFailed", "its VF cannot be made")
	assert.NoError(t, refusedWith("keeps failing", n.tryPrepare(t, claim)))
	assert.NoError(t, n.kernel.Clear(failure))
	n.run(t, claim)
	u.awaitReserved(claim.Name, metav1.ConditionTrue, "Reserved", "")
	bare.mustStay()
	sibling.end(t)
}

func (u tenant) awaitReplica(n *node) (p pod) {
	u.t.Helper()
	eventually(u.t, func() error {
		pods, err := shared.Core.CoreV1().Pods(u.namespace).List(u.t.Context(), metav1.ListOptions{LabelSelector: "app=web", FieldSelector: "spec.nodeName=" + n.name})
		if err != nil || len(pods.Items) == 0 {
			return errors.Join(err, errors.New("no replica is on "+n.name))
		}
		p = pod{u, pods.Items[0].Name}
		return nil
	})
	return p
}

func TestVFsAreOfferedAgainAfterAFailure(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), newNode(t, "flex-170", brisk)
	assert.NoError(t, n.kernel.Inject(fault(sim.FaultNoVFSpace, flex0)))
	p := u.podWithClaim(n, u.addClaim("vf", anyVF))
	n.awaitEffect(t, names.Device(flex0)+"-vf", names.ReasonVFsFailing, "NoSchedule")
	n.awaitEvent(t, corev1.EventTypeWarning, names.ReasonVFsFailing, "cannot allocate memory")
	p.remove()

	p = u.podWithClaim(n, u.addClaim("whole", wholeGPU))
	n.run(t, p.scheduled()).end(t)
	p.remove()
	assert.NoError(t, n.kernel.Clear(fault(sim.FaultNoVFSpace, flex0)))
	n.run(t, u.podWithClaim(n, "vf").scheduled())
}

func TestADeadGPUsClaimsAreLostWhereThereAreNoDeviceTaints(t *testing.T) {
	t.Parallel()
	c, err := startCluster(t.Context(), controlplane.Options{APIServerOnly: true, APIServerFlags: []string{"--feature-gates=DRADeviceTaints=false,DRADeviceTaintRules=false"}})
	assert.NoError(t, err)
	t.Cleanup(c.Stop)
	n := c.addNode(t, machineOf(t, "flex-170:3"), brisk)
	// This cluster has no controller. TestAPodOfALostClaimIsEvictedThoughItsStatusComesLate has its part.
	reservations := map[string]v1alpha2.AllocatedClaim{}
	for claim, uid := range map[string]string{"dead": flex0, "hot": flex1, "well": flex2} {
		reservations[claim] = v1alpha2.AllocatedClaim{Gpus: v1alpha2.AllocatedGpus{{UID: uid, Type: "gpu", Mode: v1alpha2.ModeWhole, Offer: names.Device(uid)}}}
	}
	assert.NoError(t, errors.Join(
		c.PatchState(t.Context(), driverNamespace, n.name, kube.Patch{}.Set("/spec/allocatedClaims", reservations)),
		n.kernel.Inject(fault(sim.FaultWedged, flex0)), n.kernel.Inject(fault(sim.FaultHeat, flex1))))
	n.awaitReasons(t, flex1, names.ReasonOverheated)
	n.awaitState(t, func(state *v1alpha2.GpuAllocationState) error {
		return differs(map[string]v1alpha2.LostClaim{"dead": {Cause: "GPU " + flex0 + " is tainted with gpu.intel.com/HardwareWedged"}}, state.Spec.LostClaims)
	})
}
