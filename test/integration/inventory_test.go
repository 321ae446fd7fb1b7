//go:build integration

package integration

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
)

// brisk is for tests that wait for what only a rescan finds. Without it, there is none for an hour.
func brisk(config *plugin.Config) {
	config.RescanInterval, config.ClearAfter, config.RetireAfter = 200*time.Millisecond, time.Second, time.Second
}

func fault(kind sim.FaultKind, uid string) sim.Fault {
	return sim.Fault{Kind: kind, Address: names.Address(uid)}
}

// awaitFindings waits for exactly these, each as in "0000:03:00.0 NoKernelDriver".
func (n *node) awaitFindings(t *testing.T, want ...string) {
	t.Helper()
	n.awaitState(t, func(state *v1alpha2.GpuAllocationState) error {
		var got []string
		for _, finding := range state.Spec.Findings {
			got = append(got, finding.PCIAddress+" "+finding.Reason)
			assert.NoError(t, unless(finding.Cause != "" && finding.Cure != "", "%v lacks a cause or a cure", finding))
		}
		return differs(want, got)
	})
}

// awaitOffers waits for exactly these offers of a GPU, by what follows the GPU's name in theirs.
func (n *node) awaitOffers(t *testing.T, uid string, suffixes ...string) {
	t.Helper()
	eventually(t, func() error {
		offers, err := n.offers(t)
		var got []string
		for name := range offers {
			if suffix, ok := strings.CutPrefix(name, names.Device(uid)); ok && !names.IsAdminOffer(name) {
				got = append(got, suffix)
			}
		}
		slices.Sort(got)
		return errors.Join(err, differs(suffixes, got))
	})
}

func (n *node) awaitEvent(t *testing.T, eventType, reason, text string) {
	t.Helper()
	awaitEvent(t, metav1.NamespaceDefault, n.name, eventType, reason, text)
}

// eventCount counts repeats too.
func (n *node) eventCount(t *testing.T, reason string) (count int32) {
	t.Helper()
	events, err := shared.Core.CoreV1().Events("").List(t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + n.name + ",reason=" + reason})
	assert.NoError(t, err)
	for _, event := range events.Items {
		count += event.Count
	}
	return count
}

func (n *node) awaitMessage(t *testing.T, text string, present bool) {
	t.Helper()
	n.awaitState(t, func(state *v1alpha2.GpuAllocationState) error {
		return unless(strings.Contains(state.StatusMessage, text) == present, "the status says %q; want %q there: %t", state.StatusMessage, text, present)
	})
}

func TestUeventsBringAGPUThatBindsLate(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), shared.addBareNode(t, machineOf(t, "flex-170:2"))
	assert.NoError(t, n.kernel.Inject(fault(sim.FaultUnbind, flex1)))
	n.startPlugin(t)
	n.awaitFindings(t, "0000:04:00.0 NoKernelDriver")
	n.awaitEvent(t, corev1.EventTypeWarning, "NoKernelDriver", "force_probe=56c0")
	p := u.podWithClaim(n, u.addClaim("both", wholeGPU+", count: 2")).pending()

	assert.NoError(t, n.kernel.Clear(fault(sim.FaultUnbind, flex1)))
	n.awaitFindings(t)
	n.run(t, p.scheduled())
}

func TestUeventsTellOfAGPUThatVanishesAndReturns(t *testing.T) {
	t.Parallel()
	n := newNode(t, "flex-170:2")
	assert.NoError(t, n.kernel.Inject(fault(sim.FaultVanish, flex0)))
	n.awaitTaints(t, flex0, names.ReasonVanished, names.ReasonRetired)
	n.awaitTaints(t, flex1)

	// The offers are good again at once. The taint waits, in case the GPU goes again.
	assert.NoError(t, n.kernel.Clear(fault(sim.FaultVanish, flex0)))
	n.awaitTaints(t, flex0, names.ReasonVanished)
}

func TestFindingsAreAnnouncedOnce(t *testing.T) {
	t.Parallel()
	n := shared.addNode(t, sim.Machine{GPUs: []sim.GPU{
		{Preset: "flex-170", BIOSWithoutVFSpace: true}, {Preset: "flex-170", Kernel: sim.KernelI915Upstream}, {Preset: "arc-a770"}, {Preset: "arc-pro-b60"},
	}})
	findings := []string{"0000:03:00.0 NoVFAddressSpace", "0000:04:00.0 DriverWithoutSRIOV", "0000:05:00.0 NoSRIOVCapability"}
	n.awaitFindings(t, findings...)
	n.awaitOffers(t, flex0, "", "-shared")
	n.awaitEvent(t, corev1.EventTypeWarning, "NoVFAddressSpace", "Above 4G Decoding")
	n.awaitEvent(t, corev1.EventTypeNormal, "DriverWithoutSRIOV", "0000:04:00.0")
	n.awaitEvent(t, corev1.EventTypeNormal, "NoSRIOVCapability", "0000:05:00.0")

	// Events go out in order, so a repeat would come before this one.
	n.restartPlugin(t)
	assert.NoError(t, n.kernel.Inject(sim.Fault{Kind: sim.FaultSurvivability, Address: "0000:06:00.0"}))
	n.awaitEvent(t, corev1.EventTypeWarning, "SurvivabilityMode", "flash its firmware")
	n.awaitFindings(t, append(findings, "0000:06:00.0 SurvivabilityMode")...)
	assert.NoError(t, differs(int32(1), n.eventCount(t, "NoVFAddressSpace")))
}

func TestNothingIsOfferedUntilTheKubeletRegistersThePlugin(t *testing.T) {
	t.Parallel()
	n := shared.addBareNode(t, machineOf(t, "flex-170"))
	n.launchPlugin(newLine())
	n.awaitEvent(t, corev1.EventTypeWarning, "KubeletRootWrong", "plugin.kubeletRoot")
	n.awaitMessage(t, "plugin.kubeletRoot", true)
	n.awaitCondition(t, v1alpha2.ConditionReady, "False KubeletRootWrong the kubelet has not registered")
	assert.NoError(t, errors.Join(
		refusedWith("plugin.kubeletRoot", n.plugin.Ready()), refusedWith("nothing is published", errorOf(n.offers(t))),
		differs(api.GpuAllocationStateStatusNotReady, n.state(t).Status),
	))

	n.register(t)
	n.awaitServing(t)
	n.awaitMessage(t, "plugin.kubeletRoot", false)
}

func TestAWrongCDIRootIsNamed(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), newNode(t, "flex-170")
	p := u.podWithClaim(n, u.addClaim("gpu", wholeGPU))
	claim := p.scheduled()
	report := func(status string) {
		mergePatch(t, p.path()+"/status", "{status: {containerStatuses: [{name: main, image: none, "+status+"}]}}")
		n.prepare(t, claim)
	}
	report("state: {waiting: {message: 'unresolvable CDI devices gpu.intel.com/claim=" + string(claim.UID) + "-0'}}")
	n.awaitEvent(t, corev1.EventTypeWarning, "CDIRootWrong", "plugin.cdiRoot")
	n.awaitMessage(t, "plugin.cdiRoot", true)
	n.awaitCondition(t, v1alpha2.ConditionCDIRootWrong, "True CDIRootWrong the container runtime")
	report("containerID: 'containerd://1', state: {running: {}}")
	n.awaitMessage(t, "plugin.cdiRoot", false)
	n.awaitCondition(t, v1alpha2.ConditionCDIRootWrong, "absent")
}
