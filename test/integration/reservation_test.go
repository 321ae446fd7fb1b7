//go:build integration

package integration

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const (
	wholeGPU = "deviceClassName: gpu.intel.com"
	anyVF    = "deviceClassName: gpu-vf.intel.com"
)

// on keeps a request to one GPU.
func on(uid string) string {
	return `selectors: [{cel: {expression: 'device.attributes["gpu.intel.com"].pciAddress == "` + names.Address(uid) + `"'}}]`
}

// allocate plays a scheduler that gives a claim a whole GPU, whether or not it is free, and binds a
// pod that uses it.
func (u tenant) allocate(nodeName, name, gpu string) (*resourceapi.ResourceClaim, pod) {
	u.t.Helper()
	return u.allocateOffer(nodeName, name, names.Device(gpu))
}

// allocateOffer takes an offer's name, and any further fields of the result after it.
func (u tenant) allocateOffer(nodeName, name, offer string) (*resourceapi.ResourceClaim, pod) {
	u.t.Helper()
	p := u.addPod(corev1.PodSpec{NodeName: nodeName}, corev1.PodResourceClaim{ResourceClaimName: &name})
	mergePatch(u.t, u.path("resourceclaims/"+name), "{metadata: {finalizers: [resource.kubernetes.io/delete-protection]}}")
	mergePatch(u.t, u.path("resourceclaims/"+name+"/status"), fmt.Sprintf(`status:
  allocation: {devices: {results: [{request: gpu, driver: gpu.intel.com, pool: %s, device: %s}]}}
  reservedFor: [{resource: pods, name: %s, uid: %q}]`, nodeName, offer, p.name, p.object().UID))
	return p.scheduled(), p
}

func (u tenant) awaitReserved(name string, status metav1.ConditionStatus, reason, text string) {
	u.t.Helper()
	eventually(u.t, func() error {
		claim, err := u.claim(name)
		if err != nil || len(claim.Status.Devices) == 0 {
			return errors.Join(err, errors.New("the claim has no device status"))
		}
		got := meta.FindStatusCondition(claim.Status.Devices[0].Conditions, "Reserved")
		return unless(got != nil && got.Status == status && got.Reason == reason && strings.Contains(got.Message, text), "got %v, want %s with %q", got, reason, text)
	})
}

// awaitRefusal waits for the condition, and for Events on the claim and on the pod.
func (p pod) awaitRefusal(claim, reason, text string) {
	p.t.Helper()
	p.awaitReserved(claim, metav1.ConditionFalse, reason, text)
	awaitEvent(p.t, p.namespace, claim, corev1.EventTypeWarning, reason, text)
	awaitEvent(p.t, p.namespace, p.name, corev1.EventTypeWarning, reason, text)
	awaitEvent(p.t, p.namespace, p.name, corev1.EventTypeWarning, reason, "Claim "+claim+" cannot have its devices")
}

func (u tenant) awaitDeallocated(name string) {
	u.t.Helper()
	eventually(u.t, func() error {
		claim, err := u.claim(name)
		return errors.Join(err, differs(resourceapi.ResourceClaimStatus{}, claim.Status))
	})
}

func TestAForceDeletedPodKeepsItsGPUUntilItIsUnprepared(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), newNode(t, "flex-170")
	first := u.podWithClaim(n, u.addClaim("old", wholeGPU))
	old := first.scheduled()
	n.prepare(t, old)
	first.remove()
	n.awaitTaints(t, flex0, names.ReasonHeld)
	assert.NoError(t, differs(flex0, n.reservation(t, old)[0].UID))

	newcomer, second := u.allocate(n.name, u.addClaim("new", wholeGPU), flex0)
	second.awaitRefusal("new", "DeviceUnavailable", "still held by claim "+u.namespace+"/old")

	n.unprepare(t, old)
	u.awaitReserved("new", metav1.ConditionTrue, "Reserved", "")
	n.awaitTaints(t, flex0)
	n.prepare(t, newcomer)
	n.unprepare(t, newcomer)
	second.remove()
	u.awaitDeallocated("new")
	n.awaitIdle(t)
}

func TestAPodOnItsClaimsEarlierGPUIsEvicted(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), newNode(t, "flex-170:2")
	claim, first := u.allocate(n.name, u.addClaim("named", wholeGPU), flex0)
	n.prepare(t, claim)
	first.remove()
	u.awaitDeallocated("named")

	_, second := u.allocate(n.name, "named", flex1)
	second.awaitRefusal("named", "Reallocated", "allocated anew")
	awaitEvent(t, u.namespace, second.name, corev1.EventTypeWarning, "EvictedFromStaleGPU", names.Device(flex0))
	second.awaitEviction()

	n.unprepare(t, claim)
	second.remove()
	u.awaitDeallocated("named")
	n.awaitIdle(t)
	claim, _ = u.allocate(n.name, "named", flex1)
	assert.NoError(t, differs(flex1, n.prepare(t, claim)[0].UID))
}

func TestATenantIsRefusedTheMonitor(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), newNode(t, "flex-170")
	p := u.podWithClaim(n, u.addClaim("watch", "deviceClassName: gpu-monitor.intel.com"))
	claim := p.scheduled()
	p.awaitRefusal("watch", "AdminAccessRequired", "adminAccess: true")
	assert.NoError(t, refusedWith("adminAccess: true", n.tryPrepare(t, claim)))
	p.remove()
	u.awaitDeallocated("watch")
}

func TestAClaimWaitsForAStoppedPlugin(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), newNode(t, "flex-170")
	n.stopPlugin(t)
	p := u.podWithClaim(n, u.addClaim("share", "deviceClassName: gpu-shared.intel.com, capacity: {requests: {memory: 1Gi}}"))
	claim := p.scheduled()
	p.awaitRefusal("share", "NodeNotReady", "is the kubelet plugin running")

	n.startPlugin(t)
	u.awaitReserved("share", metav1.ConditionTrue, "Reserved", "")
	assert.NoError(t, differs(map[string]int{"shared 0x56c0 1024Mi 1m": 1}, tally(n.prepare(t, claim))))
}

func TestAnAdminsTaintReachesTheOffers(t *testing.T) {
	t.Parallel()
	n := newNode(t, "flex-170")
	mergePatch(t, n.statePath(), `{spec: {taintedDevices: {"`+flex0+`": {reasons: {Maintenance: true}}}}}`)
	n.awaitTaints(t, flex0, "Maintenance")
	mergePatch(t, n.statePath(), "{spec: {taintedDevices: null}}")
	n.awaitTaints(t, flex0)
}

func TestADeletedNodeStateComesBackWhole(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), newNode(t, "flex-170:2")
	n.run(t, u.podWithClaim(n, u.addClaim("prepared", "deviceClassName: gpu-vf.intel.com")).scheduled())
	n.reservation(t, u.podWithClaim(n, u.addClaim("reserved", wholeGPU)).scheduled())
	mergePatch(t, n.statePath(), `spec:
  taintedDevices: {"`+flex0+`": {reasons: {Maintenance: true, Hot: true}}, "`+flex1+`": {}}
  alerts: [{uid: "`+flex0+`", name: Hot, fingerprint: a, startsAt: "2026-01-01T00:00:00.000000Z"}]`)
	before := n.state(t)

	remove(t, n.statePath())
	n.awaitState(t, func(after *v1alpha2.GpuAllocationState) error {
		return errors.Join(unless(after.UID != before.UID, "it was not deleted"),
			differs(before.Spec, after.Spec), differs(before.Status, after.Status), differs(before.OwnerReferences, after.OwnerReferences))
	})
	n.awaitTaints(t, flex0, "Hot", "Maintenance")
	n.awaitTaints(t, flex1, names.ReasonUnspecified)
}
