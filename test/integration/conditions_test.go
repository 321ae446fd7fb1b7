//go:build integration

package integration

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// awaitCondition takes the start of "STATUS REASON MESSAGE", or "absent".
func (n *node) awaitCondition(t *testing.T, conditionType, want string) (found *metav1.Condition) {
	t.Helper()
	n.awaitState(t, func(state *v1alpha2.GpuAllocationState) error {
		got := "absent"
		found = meta.FindStatusCondition(state.Conditions, conditionType)
		if found != nil {
			got = fmt.Sprint(found.Status, " ", found.Reason, " ", found.Message)
		}
		return unless(strings.HasPrefix(got, want), "condition %s is %.200q, want %.200q", conditionType, got, want)
	})
	return found
}

func TestConditionsFollowAPluginFromItsStartToItsUninstall(t *testing.T) {
	t.Parallel()
	s := addSettings(t, "rules: []")
	u, n := newTenant(t), newNode(t, "flex-170", s.use)
	n.awaitCondition(t, v1alpha2.ConditionReady, "True AsExpected")
	n.awaitCondition(t, v1alpha2.ConditionCleared, "False AsExpected")
	n.awaitCondition(t, v1alpha2.ConditionSharingAvailable, "True AsExpected")
	healthy := n.awaitCondition(t, v1alpha2.ConditionGPUsHealthy, "True AsExpected")
	assert.NoError(t, n.plugin.stop())
	n.awaitCondition(t, v1alpha2.ConditionReady, "False Stopped")
	n.awaitCondition(t, v1alpha2.ConditionCleared, "True Stopped")

	n.startPlugin(t)
	p := u.podFromTemplate(n, u.addParams("vf", "{count: 1, type: vf}").ready())
	running := n.run(t, p.scheduled())
	assert.NoError(t, n.plugin.stop())
	n.awaitCondition(t, v1alpha2.ConditionCleared, "False Stopped")

	n.startPlugin(t)
	running.end(t)
	p.remove()
	n.awaitIdle(t)
	mergePatch(t, configMapsPath+"/"+s.name, "{metadata: {annotations: {"+names.UninstallAnnotation+": now}}}")
	n.awaitCondition(t, v1alpha2.ConditionReady, "False Uninstalling")
	n.awaitCondition(t, v1alpha2.ConditionCleared, "True Uninstalling")
	mergePatch(t, configMapsPath+"/"+s.name, "{metadata: {annotations: null}}")
	n.awaitCondition(t, v1alpha2.ConditionReady, "True AsExpected")
	n.awaitCondition(t, v1alpha2.ConditionCleared, "False AsExpected")
	assert.NoError(t, differs(healthy, n.awaitCondition(t, v1alpha2.ConditionGPUsHealthy, "True")))
}

func TestAFaultWithALongMessageStillReachesTheConditions(t *testing.T) {
	t.Parallel()
	s := addSettings(t, "rules: [{"+strings.Repeat("x", 900)+": 1}"+strings.Repeat(", {"+strings.Repeat("y", 900)+": 1}", 60)+"]")
	n := shared.addBareNode(t, machineOf(t, "flex-170"), s.use)
	n.launchPlugin(newLine())
	n.register(t)
	refused := n.awaitCondition(t, v1alpha2.ConditionSettingsRefused, "True SettingsRefused ConfigMap "+s.name+" is refused")
	assert.NoError(t, differs(32768, len(refused.Message)))
	s.set("rules: []")
	n.awaitCondition(t, v1alpha2.ConditionSettingsRefused, "absent")
}
