//go:build integration

package integration

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin"
)

const configMapsPath = "/api/v1/namespaces/" + driverNamespace + "/configmaps"

// settings is a ConfigMap like the chart's, for one test alone.
type settings struct {
	t    *testing.T
	name string
}

func addSettings(t *testing.T, text string) settings {
	t.Helper()
	s, rbac := settings{t, uniqueName("settings")}, "/apis/rbac.authorization.k8s.io/v1/namespaces/"+driverNamespace
	for path, body := range map[string]string{
		configMapsPath:         "",
		rbac + "/roles":        "rules: [{apiGroups: [''], resources: [configmaps], resourceNames: [" + s.name + "], verbs: [list, watch]}]",
		rbac + "/rolebindings": "roleRef: {kind: Role, name: " + s.name + "}\nsubjects: [{kind: User, name: '" + serviceAccount("kubelet-plugin") + "'}]",
	} {
		assert.NoError(t, post(shared.Clients, path, "metadata: {name: "+s.name+"}\n"+body).Do(t.Context()).Error())
	}
	s.set(text)
	return s
}

func (s settings) use(config *plugin.Config) { config.SettingsConfigMap = s.name }

func (s settings) set(text string) {
	s.t.Helper()
	mergePatch(s.t, configMapsPath+"/"+s.name, fmt.Sprintf("data: {settings.yaml: %q}", text))
}

func TestSettingsFollowTheConfigMapAndTheNodesLabels(t *testing.T) {
	t.Parallel()
	s := addSettings(t, "rules: [{vfCounts: [2]}]")
	u, n := newTenant(t), newNode(t, "flex-170:2", s.use)
	n.awaitOffers(t, flex0, "", "-shared", "-vf2")

	s.set("rules: [{vfCounts: [2]}, {gpus: ['04:00.0'], vfCounts: [2, 4]}, {nodeSelector: {role: desktop}, gpus: ['03:00.0'], exclude: true}]")
	n.awaitOffers(t, flex1, "", "-shared", "-vf2", "-vf4")
	n.awaitOffers(t, flex0, "", "-shared", "-vf2")
	n.awaitTaints(t, flex0)

	mergePatch(t, n.path(), "{metadata: {labels: {role: desktop}}}")
	n.awaitTaints(t, flex0, names.ReasonRetired)
	n.awaitFindings(t, "0000:03:00.0 ExcludedBySettings")
	n.awaitEvent(t, corev1.EventTypeNormal, "ExcludedBySettings", "plugin.rules")
	p := u.podWithClaim(n, u.addClaim("both", wholeGPU+", count: 2")).pending()

	mergePatch(t, n.path(), "{metadata: {labels: {role: null}}}")
	n.run(t, p.scheduled())
}

func TestAnExcludedGPUKeepsItsClaimUntilItEnds(t *testing.T) {
	t.Parallel()
	s := addSettings(t, "rules: [{vfCounts: [4]}]")
	u, n := newTenant(t), newNode(t, "flex-170:2", s.use, brisk)
	p := u.podWithClaim(n, u.addClaim("vf", anyVF+", "+on(flex0)))
	running := n.run(t, p.scheduled())

	s.set("rules: [{vfCounts: [4]}, {gpus: ['03:00.0'], exclude: true}]")
	n.awaitOffers(t, flex0, "-vf4")
	n.prepare(t, running.claim)

	running.end(t)
	p.remove()
	n.awaitOffers(t, flex0)
	n.awaitIdle(t)
}

func TestSharesAreCappedAndBudgeted(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), newNode(t, "igpu", addSettings(t, "rules: [{maxShares: 1, memoryBudgetMiB: 2048}]").use)
	share := u.addParams("share", "{count: 1, memory: 512, millicores: 1}").ready()
	assert.NoError(t, differs(map[string]int{"shared 0xa7a0 512Mi 1m": 1}, tally(n.prepare(t, u.podFromTemplate(n, share).scheduled()))))
	u.podFromTemplate(n, share).pending()
}

func TestBadSettingsAreRefusedWithTheirPath(t *testing.T) {
	t.Parallel()
	s := addSettings(t, "rules: [{modes: [shared]}]")
	n := newNode(t, "flex-170", s.use)
	refused := func(text string) {
		t.Helper()
		n.awaitMessage(t, text, true)
		n.awaitEvent(t, corev1.EventTypeWarning, "SettingsRefused", text)
		n.awaitOffers(t, flex0, "-shared")
	}
	s.set("rules: [{}, {vfCounts: [4, 0]}]")
	refused("rules[1].vfCounts[1]")

	// A plugin that has never seen good settings keeps the offers of the last.
	assert.NoError(t, n.plugin.stop())
	s.set("rules: [{exclued: true}]")
	n.startPlugin(t)
	refused("rules[0].exclued")

	s.set("rules: [{modes: [whole, shared]}]")
	n.awaitOffers(t, flex0, "", "-shared")
	n.awaitMessage(t, "refused", false)

	remove(t, configMapsPath+"/"+s.name)
	n.awaitMessage(t, "it does not exist", true)
	n.awaitOffers(t, flex0, "", "-shared")
	n.awaitTaints(t, flex0)
}
