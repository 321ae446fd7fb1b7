//go:build integration

package integration

import (
	"errors"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
)

func TestTaintsOutliveANodeStateThatIsDeletedWhileNoPluginRuns(t *testing.T) {
	t.Parallel()
	n := newNode(t, "flex-170:3")
	mergePatch(t, n.statePath(), `{spec: {taintedDevices: {"`+flex0+`": {reasons: {Maintenance: true, Fan: true}}, "`+flex1+`": {}, "`+flex2+`": {reasons: {Old: true}}},
		alerts: [{uid: "`+flex0+`", name: Fan, fingerprint: f, startsAt: "2026-01-01T00:00:00.000000Z"}]}}`)
	n.awaitTaints(t, flex2, "Old")
	before := n.state(t).Spec
	loseState := func() {
		assert.NoError(t, n.plugin.stop())
		remove(t, n.statePath())
		n.startPlugin(t)
		after := n.state(t).Spec
		assert.NoError(t, errors.Join(differs(before.TaintedDevices, after.TaintedDevices), differs(before.Alerts, after.Alerts)))
	}
	loseState()

	n.untaint(t, flex2)
	n.awaitTaints(t, flex2)
	delete(before.TaintedDevices, flex2)
	loseState()

	assert.NoError(t, n.plugin.stop())
	n.untaint(t, flex1)
	delete(before.TaintedDevices, flex1)
	n.startPlugin(t)
	loseState()
}

// unprivileged is a plugin that may not open device nodes.
type unprivileged struct{}

func (unprivileged) Ping(_, _ string) error { return syscall.EPERM }

func TestAWedgeThatOnlyAUeventShowsLastsUntilARebootOrARebind(t *testing.T) {
	t.Parallel()
	n := newNode(t, "flex-170:3", brisk, func(config *plugin.Config) { config.Machine.Pinger = unprivileged{} })
	assert.NoError(t, errors.Join(n.kernel.Inject(fault(sim.FaultWedged, flex0)), n.kernel.Inject(fault(sim.FaultWedged, flex1))))
	n.awaitReasons(t, flex0, names.ReasonWedged)
	n.awaitReasons(t, flex1, names.ReasonWedged)
	n.restartPlugin(t)

	// By the time that one reason has cleared, the other would have.
	assert.NoError(t, errors.Join(n.kernel.Inject(fault(sim.FaultUnbind, flex1)), n.kernel.Clear(fault(sim.FaultUnbind, flex1))))
	n.awaitEvent(t, corev1.EventTypeNormal, "GPURecovered", flex1)
	n.flushEvents(t, flex2)
	n.awaitReasons(t, flex0, names.ReasonWedged)

	assert.NoError(t, n.plugin.stop())
	n.kernel.Reboot()
	n.startPlugin(t)
	n.awaitReasons(t, flex0)
}
