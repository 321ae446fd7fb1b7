//go:build integration

package integration

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
)

// nodeGroup is some nodes that only one test's pods select.
type nodeGroup struct {
	tenant
	nodes []*node
	label string
}

func (u tenant) addNodeGroup(gpus ...string) nodeGroup {
	u.t.Helper()
	g := nodeGroup{tenant: u, label: u.namespace}
	for _, list := range gpus {
		g.addNode(list)
	}
	return g
}

func (g *nodeGroup) addNode(gpus string, options ...option) *node {
	g.t.Helper()
	n := newNode(g.t, gpus, options...)
	mergePatch(g.t, n.path(), "{metadata: {labels: {group: "+g.label+"}}}")
	mergePatch(g.t, n.path()+"/status", "{status: {allocatable: {cpu: 8, memory: 32Gi, pods: 110}}}")
	g.nodes = append(g.nodes, n)
	return n
}

// template returns the part of a spec that asks for some parameters, once that gets the gate.
func (g nodeGroup) template(parameters string) string {
	g.t.Helper()
	asks := fromTemplate(g.addParams(uniqueName("gpu"), parameters).ready())
	g.awaitGates(podWith("", asks), names.PlannerGate)
	return asks
}

// add takes the fields of a pod's spec.
func (g nodeGroup) add(spec string) pod {
	g.t.Helper()
	var object corev1.Pod
	result := post(shared.Clients, g.podsPath(), podWith("", spec+", nodeSelector: {group: "+g.label+"}")).Do(g.t.Context())
	body, _ := result.Raw()
	assert.NoError(g.t, result.Error())
	assert.NoError(g.t, json.Unmarshal(body, &object))
	return pod{g.tenant, object.Name}
}

func (p pod) awaitNode() string {
	p.t.Helper()
	return p.await(func(object *corev1.Pod) error {
		return unless(object.Spec.NodeName != "", "%s is not scheduled: %v", p.name, object.Status.Conditions)
	}).Spec.NodeName
}

// With these requests, the scheduler alone would spread the pods.
const oneCPU = "containers: [{name: main, image: none, resources: {requests: {cpu: 1, memory: 1Gi}%s}}]"

func TestABurstIsPackedHoweverItAsks(t *testing.T) {
	t.Parallel()
	for name, asks := range map[string]func(nodeGroup) string{
		"parameters": func(g nodeGroup) string { return g.template("{millicores: 500}") + ", " + fmt.Sprintf(oneCPU, "") },
		"a hand-written template": func(g nodeGroup) string {
			g.addTemplateWithSpec("own", claimSpec(wholeGPU))
			return fromTemplate("own") + ", " + fmt.Sprintf(oneCPU, "")
		},
		"an extended resource": func(nodeGroup) string { return fmt.Sprintf(oneCPU, ", limits: {intel.com/gpu: 1}") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := newTenant(t).addNodeGroup("flex-170:4", "flex-170:4", "flex-170:4")
			spec := asks(g)
			g.awaitGates(podWith("", spec), names.PlannerGate)
			// Once this is placed, the planner has seen each node's labels.
			pods := []pod{g.add(spec)}
			pods[0].awaitNode()
			for range 3 {
				pods = append(pods, g.add(spec))
			}
			counts := map[string]int{}
			for _, p := range pods {
				counts[p.awaitNode()]++
			}
			assert.NoError(t, differs([]int{4}, slices.Collect(maps.Values(counts))))
		})
	}
}

func TestAPodThatFitsNowhereLosesItsGateAndOthersGatesStay(t *testing.T) {
	t.Parallel()
	g := newTenant(t).addNodeGroup("flex-170")
	queued := g.add(g.template("{count: 1}") + ", schedulingGates: [{name: kueue.x-k8s.io/admission}]")
	assert.NoError(t, differs([]string{}, gatesOf(g.add(g.template("{count: 2}")).pending().object())))
	assert.NoError(t, differs([]string{"kueue.x-k8s.io/admission", names.PlannerGate}, gatesOf(queued.object())))
	mergePatch(t, queued.path(), "{spec: {schedulingGates: [{name: "+names.PlannerGate+"}]}}")
	assert.NoError(t, differs(g.nodes[0].name, queued.awaitNode()))
}
