//go:build integration

package integration

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func withPodUID(uid string) option { return func(c *plugin.Config) { c.PodUID = uid } }

// accept registers the plugin of a pod, once it has its socket.
func accept(t *testing.T, connect func() *grpc.ClientConn) {
	t.Helper()
	eventually(t, func() error {
		return errorOf(registerapi.NewRegistrationClient(connect()).NotifyRegistrationStatus(t.Context(), &registerapi.RegistrationStatus{PluginRegistered: true}))
	})
}

func TestTheOldPluginStepsInWhenItsSuccessorEnds(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), shared.addBareNode(t, machineOf(t, "flex-170"), withPodUID("old"))
	registrar := func(uid string) func() *grpc.ClientConn {
		return func() *grpc.ClientConn { return n.connect(t, "plugins_registry", names.Driver+"-"+uid+"-reg.sock") }
	}
	n.launchPlugin(newLine())
	accept(t, registrar("old"))
	n.awaitServing(t)
	old := n.plugin

	n.options = []option{withPodUID("new")}
	n.launchPlugin(newLine())
	accept(t, registrar("new"))
	n.awaitServing(t)
	assert.NoError(t, errors.Join(old.Ready(), n.plugin.stop()))

	n.plugin = old
	accept(t, registrar("old"))
	n.awaitServing(t)
	n.reservation(t, u.podWithClaim(n, u.addClaim("vf", anyVF)).scheduled())
	eventually(t, func() error { return unless(n.kernel.Status().GPUs[0].NumVFs > 0, "no VF is made") })
}

func TestAPluginUnderAWrongRootTouchesNothing(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), newNode(t, "flex-170")
	running := n.run(t, u.podWithClaim(n, u.addClaim("vf", anyVF)).scheduled())
	assert.NoError(t, n.plugin.stop())

	wrong := filepath.Join(n.root, "wrong")
	assert.NoError(t, os.MkdirAll(filepath.Join(wrong, "plugins_registry"), 0o700))
	n.options = []option{func(c *plugin.Config) { c.KubeletRoot = wrong }}
	n.launchPlugin(newLine())
	n.awaitMessage(t, "plugin.kubeletRoot", true)
	files, err := filepath.Glob(filepath.Join(wrong, "plugins", names.Driver, "checkpoint*"))
	assert.NoError(t, errors.Join(err, differs(0, len(files)), differs(1, len(n.state(t).Spec.PreparedClaims)), n.plugin.stop()))

	n.options = nil
	n.startPlugin(t)
	running.end(t)
}

func TestIntelsPluginIsAwaitedAndItsClaimAdopted(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), newNode(t, "flex-170")
	// Both drivers give a whole GPU the same name, so ours can stand in for the allocation.
	p := u.podWithClaim(n, u.addClaim("gpu", wholeGPU))
	claim, dir := p.scheduled(), filepath.Join(n.root, "plugins", names.Driver)
	assert.NoError(t, errors.Join(n.plugin.stop(), os.Remove(filepath.Join(dir, "checkpoint.json"))))
	remove(t, n.statePath())
	assert.NoError(t, os.WriteFile(filepath.Join(dir, "preparedClaims.json"), fmt.Appendf(nil,
		`{"apiVersion":"checkpoint.gpu.intel.com/v1","kind":"PreparedClaimsCheckpoint","PreparedClaims":{%q:{"PreparedDevices":[
		{"KubeletpluginDevice":{"Requests":[%q],"DeviceName":%[3]q,"CDIDeviceIDs":["intel.com/gpu=%[3]s"]}}]}}}`,
		claim.UID, claim.Spec.Devices.Requests[0].Name, names.Device(flex0)), 0o600))
	rival, err := new(net.ListenConfig).Listen(t.Context(), "unix", filepath.Join(dir, "dra.sock"))
	assert.NoError(t, err)

	n.launchPlugin(newLine())
	n.awaitEvent(t, corev1.EventTypeWarning, "OtherDriverRunning", "uninstall it")
	assert.NoError(t, rival.Close())
	n.register(t)
	n.awaitServing(t)
	n.awaitPrepared(t, 1)
	assert.NoError(t, differs(flex0, n.reservation(t, claim)[0].UID))
	n.unprepare(t, claim)
	p.remove()
	n.awaitIdle(t)
}

func TestARebootFreesClaimsThatTheKubeletHasForgotten(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), newNode(t, "flex-170:2", func(c *plugin.Config) { c.RescanInterval = time.Second })
	forgotten, staying := u.podWithClaim(n, u.addClaim("forgotten", wholeGPU)), u.podWithClaim(n, u.addClaim("staying", wholeGPU))
	n.prepare(t, forgotten.scheduled())
	n.prepare(t, staying.scheduled())
	assert.NoError(t, n.plugin.kill())
	forgotten.remove()
	n.kernel.Reboot()
	n.startPlugin(t)
	n.awaitState(t, func(state *v1alpha2.GpuAllocationState) error {
		_, stays := state.Spec.PreparedClaims[string(staying.scheduled().UID)]
		return errors.Join(differs(true, stays), differs(1, len(state.Spec.PreparedClaims)))
	})
}

func TestOnlyPodsThatHaveLostTheirDeviceAreEvicted(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), newNode(t, "flex-170:2", func(c *plugin.Config) { c.PrepareTimeout = 8 * time.Second })
	runSince := func(p pod, at time.Time) {
		mergePatch(t, p.path()+"/status", fmt.Sprintf("{status: {containerStatuses: [{name: main, image: none, state: {running: {startedAt: %q}}}]}}", at.Format(time.RFC3339)))
	}
	whole := u.addClaim("whole", wholeGPU+", "+on(flex0))
	stale, restarted := u.podUsing(n, whole), u.podUsing(n, whole)
	n.prepare(t, stale.scheduled())
	restarted.scheduled()
	runSince(stale, time.Now().Add(-time.Hour))
	runSince(restarted, time.Now().Add(time.Hour))

	// The next VF gets the numbers that this frees.
	assert.NoError(t, n.kernel.Inject(fault(sim.FaultUnbind, flex0)))
	vf := u.podWithClaim(n, u.addClaim("vf", anyVF+", "+on(flex1)))
	stale.awaitEviction()
	awaitEvent(t, u.namespace, stale.name, corev1.EventTypeWarning, "EvictedFromLostDevice", "has passed to another")
	// The timeout is longer than the plugin waits whatever runs.
	eventually(t, func() error {
		err := n.tryPrepare(t, vf.scheduled())
		assert.NoError(t, unless(err != nil, "the VF was handed over while another's pod could open it"))
		return refusedWith("pods of claim "+u.namespace+"/whole can open", err)
	})
	stale.remove()
	held := n.prepare(t, vf.scheduled())

	assert.NoError(t, n.kernel.Inject(fault(sim.FaultWedged, held[0].UID)))
	vf.awaitEviction()
	awaitEvent(t, u.namespace, vf.name, corev1.EventTypeWarning, "EvictedFromLostDevice", "wedged")
	assert.NoError(t, differs(true, restarted.object().DeletionTimestamp == nil))
}
