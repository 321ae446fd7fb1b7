//go:build integration

package integration

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	healthpb "k8s.io/kubelet/pkg/apis/dra-health/v1"
	"sigs.k8s.io/yaml"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func (n *node) awaitPrepared(t *testing.T, count int) {
	t.Helper()
	n.awaitState(t, func(state *v1alpha2.GpuAllocationState) error { return differs(count, len(state.Spec.PreparedClaims)) })
}

func TestTheAPIServerGoesAway(t *testing.T) {
	u, n := newTenant(t), newNode(t, "flex-170:2")
	first, second := u.podWithClaim(n, u.addClaim("first", anyVF+", "+on(flex0))), u.podWithClaim(n, u.addClaim("second", anyVF+", "+on(flex0)))
	ending, staying := n.run(t, first.scheduled()), n.run(t, second.scheduled())
	leader.line.cut()
	n.plugin.line.cut()

	ending.end(t)
	first.remove()
	health := n.watchHealth(t)
	assert.NoError(t, n.kernel.Inject(fault(sim.FaultWedged, flex1)))
	health.await(flex1, healthpb.HealthStatus_UNHEALTHY, names.ReasonWedged)
	third := u.podWithClaim(n, u.addClaim("third", anyVF+", "+on(flex0))).scheduled()
	assert.NoError(t, errors.Join(refusedWith("connection refused", n.tryPrepare(t, third)), n.plugin.Ready(), leader.Ready()))

	leader.line.mend()
	n.plugin.line.mend()
	n.run(t, third)
	n.awaitPrepared(t, 2)
	n.awaitTaints(t, flex1, names.ReasonWedged)
	n.awaitReasons(t, flex1, names.ReasonWedged)
	staying.end(t)
}

func (n *node) launchPluginCutOff(t *testing.T) {
	t.Helper()
	cut := newLine()
	cut.cut()
	n.launchPlugin(cut)
	eventually(t, func() error { return refusedWith("waiting for the API server", n.plugin.Ready()) })
}

func TestAPluginThatStartsWithoutTheAPIServerLetsPodsEnd(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), newNode(t, "flex-170")
	first, second := u.podWithClaim(n, u.addClaim("first", anyVF)), u.podWithClaim(n, u.addClaim("second", anyVF))
	ending, staying := n.run(t, first.scheduled()), n.run(t, second.scheduled())
	assert.NoError(t, n.plugin.kill())

	n.launchPluginCutOff(t)
	n.register(t)
	ending.end(t)
	specs, err := filepath.Glob(filepath.Join(n.root, "cdi", "*.json"))
	assert.NoError(t, errors.Join(err, differs(1, len(specs))))

	n.plugin.line.mend()
	n.awaitServing(t)
	n.awaitPrepared(t, 1)
	staying.end(t)
	first.remove()
	second.remove()
	n.awaitIdle(t)
}

func TestAPluginWithoutACheckpointWaitsForTheNodeState(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), newNode(t, "flex-170")
	p := u.podWithClaim(n, u.addClaim("vf", anyVF))
	running := n.run(t, p.scheduled())
	assert.NoError(t, errors.Join(n.plugin.kill(), os.Remove(filepath.Join(n.root, "plugins", names.Driver, "checkpoint.json")),
		os.Remove(filepath.Join(n.root, "cdi", ".gpu.intel.com.checkpoint"))))

	// Waiting holds up no shutdown either.
	n.launchPluginCutOff(t)
	assert.NoError(t, n.plugin.stop())
	n.launchPluginCutOff(t)
	n.plugin.line.mend()
	n.register(t)
	n.awaitServing(t)
	n.awaitEvent(t, corev1.EventTypeWarning, "CheckpointRebuilt", "1 claims from the GpuAllocationState")
	n.prepare(t, running.claim)
	running.end(t)
	p.remove()
	n.awaitIdle(t)
}

func TestSlicesComeBackAfterTheKubeletRestarts(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), newNode(t, "flex-170:2")
	n.run(t, u.podWithClaim(n, u.addClaim("vf", anyVF+", "+on(flex0))).scheduled())
	before, err := n.offers(t)
	assert.NoError(t, err)
	writes := n.kernel.Writes()

	assert.NoError(t, shared.Core.ResourceV1().ResourceSlices().DeleteCollection(t.Context(), metav1.DeleteOptions{}, n.ownSlices()))
	n.register(t)
	eventually(t, func() error {
		after, err := n.offers(t)
		return errors.Join(err, differs(before, after))
	})
	assert.NoError(t, differs(writes, n.kernel.Writes()))
	assert.NoError(t, differs(flex1, n.prepare(t, u.podWithClaim(n, u.addClaim("whole", wholeGPU)).scheduled())[0].UID))
}

func TestANodeStateThatIsDeletedWhileThePluginIsDownGetsItsClaimsBack(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), newNode(t, "flex-170")
	p := u.podWithClaim(n, u.addClaim("old", wholeGPU))
	running := n.run(t, p.scheduled())
	assert.NoError(t, n.plugin.kill())
	remove(t, n.statePath())
	p.remove()
	next := u.podWithClaim(n, u.addClaim("new", wholeGPU))
	next.scheduled()

	n.startPlugin(t)
	next.awaitRefusal("new", "DeviceUnavailable", "still held")
	running.end(t)
	n.run(t, next.scheduled())
}

func TestANodeIsDeletedAndJoinsAgain(t *testing.T) {
	t.Parallel()
	for name, collected := range map[string]bool{"after its objects have gone": true, "at once": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u, n := newTenant(t), newNode(t, "flex-170:3")
			running := n.run(t, u.podWithClaim(n, u.addClaim("vf", anyVF+", "+on(flex0))).scheduled())
			mergePatch(t, n.statePath(), `{spec: {taintedDevices: {"`+flex1+`": {reasons: {Maintenance: true}}}}}`)
			before := n.state(t).Spec

			remove(t, n.path())
			if collected {
				eventually(t, func() error {
					return errors.Join(refusedWith("nothing is published", errorOf(n.offers(t))),
						gone(shared.GPU.GpuV1alpha2().GpuAllocationStates(driverNamespace).Get(t.Context(), n.name, metav1.GetOptions{})))
				})
			}
			uid := n.join(t).UID
			n.awaitState(t, func(state *v1alpha2.GpuAllocationState) error {
				list, err := shared.Core.ResourceV1().ResourceSlices().List(t.Context(), n.ownSlices())
				owners := state.OwnerReferences
				for _, slice := range list.Items {
					owners = append(owners, slice.OwnerReferences...)
				}
				for _, owner := range owners {
					err = errors.Join(err, differs(uid, owner.UID))
				}
				return errors.Join(err, differs(3, len(owners)), differs(before, state.Spec))
			})
			assert.NoError(t, differs(flex2, n.prepare(t, u.podWithClaim(n, u.addClaim("whole", wholeGPU)).scheduled())[0].UID))
			running.end(t)
		})
	}
}

func TestAllocationsThatAreWrittenByHandCannotOverlap(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), newNode(t, "flex-170", impatient, addSettings(t, "rules: [{vfCounts: [2, 4]}]").use)
	part := func(suffix, amounts string) string {
		return names.Device(flex0) + suffix + ", shareID: " + string(uuid.NewUUID()) + ", consumedCapacity: {" + amounts + "}"
	}
	holder, _ := u.allocateOffer(n.name, u.addClaim("holder", anyVF), part("-vf2", "memory: 8Gi, millicores: 600"))
	running := n.run(t, holder)
	cases := map[string]struct{ offer, wantRefusal string }{
		"whole":       {names.Device(flex0), "still held by claim " + u.namespace + "/holder"},
		"share":       {part("-shared", "millicores: 1"), "still held"},
		"other-count": {part("-vf4", "memory: 1Gi, millicores: 1"), "still held"},
		"memory":      {part("-vf2", "memory: 6Gi, millicores: 1"), "MiB left"},
		"huge":        {part("-vf2", "memory: 8Ei, millicores: 1"), "has at most"},
		"time":        {part("-vf2", "memory: 1Gi, millicores: 401"), "400 millicores left"},
		"no-amounts":  {names.Device(flex0) + "-vf2", "no share ID"},
		"unknown":     {"nothing", `no offer "nothing"`},
	}
	var claims []*resourceapi.ResourceClaim
	for name, c := range cases {
		claim, p := u.allocateOffer(n.name, u.addClaim(name, anyVF), c.offer)
		p.awaitRefusal(name, "DeviceUnavailable", c.wantRefusal)
		claims = append(claims, claim)
	}
	assert.NoError(t, refusedWith("has not reserved", n.tryPrepare(t, claims[0])))
	assert.NoError(t, differs(1, len(n.state(t).Spec.AllocatedClaims)))

	fits, _ := u.allocateOffer(n.name, u.addClaim("fits", anyVF), part("-vf2", "memory: 1Gi, millicores: 400"))
	n.run(t, fits)
	running.end(t)
}

func TestAClaimMixesOurDeviceWithAnotherDrivers(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), newNode(t, "flex-170")
	n.stopPlugin(t)
	// Its pool and its device have the same names as ours.
	device := "driver: nic.example.com, pool: " + n.name + ", device: " + names.Device(flex0)
	assert.NoError(t, post(shared.Clients, slicesPath, resourceObject("ResourceSlice", n.name, "{driver: nic.example.com, nodeName: "+n.name+
		", pool: {name: "+n.name+", resourceSliceCount: 1}, devices: [{name: "+names.Device(flex0)+"}]}")).Do(t.Context()).Error())
	p := u.podWithClaim(n, u.addClaimWithSpec("mixed", `{devices: {config: [{opaque: {driver: nic.example.com, parameters: {mtu: 9000}}}], requests: [
		{name: nic, exactly: {deviceClassName: `+addClass(t, `device.driver == "nic.example.com"`, "")+`}}, {name: gpu, exactly: {`+anyVF+`}}]}}`))
	claim := p.scheduled()
	p.awaitRefusal("mixed", "NodeNotReady", "")
	patch, err := yaml.YAMLToJSON([]byte("[{op: add, path: /status/devices/-, value: {" + device + ", networkData: {interfaceName: net1}}}]"))
	assert.NoError(t, err)
	before, err := shared.Core.ResourceV1().ResourceClaims(u.namespace).Patch(t.Context(), "mixed", types.JSONPatchType, patch, metav1.PatchOptions{}, "status")
	assert.NoError(t, err)

	n.startPlugin(t)
	u.awaitReserved("mixed", metav1.ConditionTrue, "Reserved", "")
	assert.NoError(t, differs(before.Status.Devices[1], p.scheduled().Status.Devices[1]))
	assert.NoError(t, differs(map[string]int{"vf 0x56c0 846Mi 62m": 1}, tally(n.prepare(t, claim))))
	n.run(t, claim).end(t)
	p.remove()
	n.awaitIdle(t)
}

// watchedSysfs counts the writes to one file that have not returned.
type watchedSysfs struct {
	sysfs.FS
	file    string
	pending *atomic.Int32
}

func (w watchedSysfs) WriteFile(name string, data []byte) error {
	if strings.HasSuffix(name, w.file) {
		w.pending.Add(1)
		defer w.pending.Add(-1)
	}
	return w.FS.WriteFile(name, data)
}

func probe(address, path string) error {
	response, err := http.Get("http://" + address + path)
	if err != nil {
		return err
	}
	return errors.Join(differs(http.StatusOK, response.StatusCode), response.Body.Close())
}

func TestAWriteThatHangsHoldsUpNeitherProbesNorShutdown(t *testing.T) {
	t.Parallel()
	var pending atomic.Int32
	hang := sim.Fault{Kind: sim.FaultWriteHangs, Address: names.Address(flex0), Path: "sriov_numvfs"}
	u, n := newTenant(t), shared.addBareNode(t, machineOf(t, "flex-170:2"), brisk, func(config *plugin.Config) {
		config.Machine.Sysfs = watchedSysfs{config.Machine.Sysfs, hang.Path, &pending}
	})
	var err error
	n.probeAddress, err = shared.ReserveAddress()
	assert.NoError(t, errors.Join(err, n.kernel.Inject(hang)))
	n.startPlugin(t)
	stuck := u.podWithClaim(n, u.addClaim("stuck", anyVF+", "+on(flex0)))
	claim, answer := stuck.scheduled(), make(chan error, 1)
	go func() { answer <- n.tryPrepare(t, claim) }()
	eventually(t, func() error { return differs(int32(1), pending.Load()) })

	for range 2 {
		other := u.podWithClaim(n, u.addClaim(uniqueName("other"), anyVF+", "+on(flex1)))
		n.run(t, other.scheduled()).end(t)
		other.remove()
		assert.NoError(t, errors.Join(probe(n.probeAddress, "/healthz"), probe(n.probeAddress, "/readyz")))

		stopped := make(chan error, 1)
		go func() { stopped <- n.plugin.stop() }()
		eventually(t, func() error { return unless(len(stopped) == 1, "the plugin has not stopped") })
		assert.NoError(t, errors.Join(<-stopped, unless(pending.Load() > 0, "the write has returned")))
		n.startPlugin(t)
	}
	assert.NoError(t, unless(<-answer != nil, "the claim was prepared without its VF"))

	assert.NoError(t, n.kernel.Clear(hang))
	n.run(t, claim).end(t)
	stuck.remove()
	n.awaitIdle(t)
}

func TestAStateThatIsDeletedBeforeThePluginWatchesItComesBack(t *testing.T) {
	t.Parallel()
	n := newNode(t, "flex-170")
	assert.NoError(t, n.plugin.stop())
	old := n.state(t).UID
	deleteState := sync.OnceValue(func() error {
		return shared.GPU.GpuV1alpha2().GpuAllocationStates(driverNamespace).Delete(t.Context(), n.name, metav1.DeleteOptions{})
	})
	through := newLine()
	through.tap = func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if request.Method == http.MethodGet && request.URL.Path == statesPath {
			if err := deleteState(); err != nil {
				return nil, err
			}
		}
		return next.RoundTrip(request)
	}
	n.launchPlugin(through)
	n.register(t)
	n.awaitState(t, func(state *v1alpha2.GpuAllocationState) error {
		return unless(state.UID != old && state.Status == "Ready", "it is %s, and %s", state.UID, state.Status)
	})
}
