//go:build integration

package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const keptOut = "is kept to other namespaces"

// addClass writes a DeviceClass by hand, with these fields in its spec.
func addClass(t *testing.T, condition, fields string) string {
	t.Helper()
	name := uniqueName("class")
	assert.NoError(t, post(shared.Clients, classesPath, resourceObject("DeviceClass", name, "{selectors: [{cel: {expression: '"+condition+"'}}], "+fields+"}")).Do(t.Context()).Error())
	return name
}

const isWhole = `device.driver == "gpu.intel.com" && device.attributes["gpu.intel.com"].mode == "whole"`

func keepClassTo(t *testing.T, class, list string) {
	t.Helper()
	mergePatch(t, classesPath+"/"+class, "{metadata: {annotations: {"+names.NamespacesAnnotation+": "+list+"}}}")
}

func (u tenant) tryClaim(spec string) error {
	return dryRun(u.t.Context(), shared.Clients, u.path("resourceclaims"), resourceObject("ResourceClaim", "try", spec))
}

// awaitVerdict waits for the API server to see a change of a class.
func (u tenant) awaitVerdict(class, wantRefusal string) {
	u.t.Helper()
	eventually(u.t, func() error { return refusedWith(wantRefusal, u.tryClaim(claimSpec("deviceClassName: "+class))) })
}

func podWithResource(name, resource string) string {
	return fmt.Sprintf("{metadata: {name: %s}, spec: {containers: [{name: main, image: none, resources: {limits: {%s}}}]}}", name, resource)
}

func (u tenant) podsPath() string { return "/api/v1/namespaces/" + u.namespace + "/pods" }

func TestAClassIsKeptToItsNamespacesWithoutTheController(t *testing.T) {
	withoutLeader(t)
	in, out, resource := newTenant(t), newTenant(t), "example.com/"+uniqueName("gpu")
	class, foreign := addClass(t, isWhole, "extendedResourceName: "+resource), addClass(t, `device.driver == "nic.example.com"`, "")
	keepClassTo(t, class, fmt.Sprintf("'%s0, %s ,x'", out.namespace, in.namespace))
	out.awaitVerdict(class, keptOut)

	try := func(u tenant, kind, body string) error {
		if kind == "Pod" {
			return dryRun(t.Context(), shared.Clients, u.podsPath(), body)
		}
		return dryRun(t.Context(), shared.Clients, u.path(strings.ToLower(kind)+"s"), resourceObject(kind, "try", body))
	}
	second := "{devices: {requests: [{name: a, exactly: {deviceClassName: " + foreign + "}}, {name: b, %s}]}}"
	for name, c := range map[string]struct {
		kind, body string
		barred     bool
	}{
		"a second request":      {"ResourceClaim", fmt.Sprintf(second, "exactly: {deviceClassName: "+class+"}"), true},
		"an alternative":        {"ResourceClaim", fmt.Sprintf(second, "firstAvailable: [{name: a, "+wholeGPU+"}, {name: b, deviceClassName: "+class+"}]"), true},
		"a template":            {"ResourceClaimTemplate", "{spec: " + claimSpec("deviceClassName: "+class) + "}", true},
		"an extended resource":  {"Pod", podWithResource("try", resource+": 1"), true},
		"the implicit resource": {"Pod", podWithResource("try", "deviceclass.resource.kubernetes.io/"+class+": 1"), true},
		"an init container":     {"Pod", strings.Replace(podWithResource("try", resource+": 1"), "containers:", "containers: [{name: a, image: none}], initContainers:", 1), true},
		"none of the resource":  {"Pod", podWithResource("try", resource+": 0"), false},
		"another resource":      {"Pod", podWithResource("try", "example.com/nic: 1"), false},
		"another driver":        {"ResourceClaim", claimSpec("deviceClassName: " + foreign), false},
		"another class of ours": {"ResourceClaim", claimSpec(wholeGPU), false},
		"an empty claim":        {"ResourceClaim", "{}", false},
		"an empty template":     {"ResourceClaimTemplate", "{spec: {}}", false},
	} {
		t.Run(name, func(t *testing.T) {
			assert.NoError(t, try(in, c.kind, c.body))
			if err := try(out, c.kind, c.body); c.barred {
				assert.NoError(t, refusedWith("DeviceClass "+class+" "+keptOut+"; an admin can add "+out.namespace, err))
			} else {
				assert.NoError(t, err)
			}
		})
	}

	keepClassTo(t, class, "''")
	in.awaitVerdict(class, keptOut)
	keepClassTo(t, class, "null")
	out.awaitVerdict(class, "")
}

func TestWhatIsOlderThanAClassesListGetsNoNewDevice(t *testing.T) {
	t.Parallel()
	u, n, class := newTenant(t), newNode(t, "flex-170:4"), addClass(t, isWhole, "")
	spec := claimSpec("deviceClassName: " + class)
	first := u.podWithClaim(n, u.addClaimWithSpec("running", spec))
	running := n.run(t, first.scheduled())
	u.addClaimWithSpec("idle", spec)
	assert.NoError(t, post(shared.Clients, u.path("resourceclaimtemplates"), resourceObject("ResourceClaimTemplate", "old", "{spec: "+spec+"}")).Do(t.Context()).Error())
	extended := u.podAsking(n, "deviceclass.resource.kubernetes.io/"+class+": 1", "schedulingGates: [{name: later}]")

	keepClassTo(t, class, "elsewhere")
	u.awaitVerdict(class, keptOut)
	mergePatch(t, extended.path(), "{spec: {schedulingGates: null}}")
	named := u.podWithClaim(n, "idle")
	for _, p := range []pod{named, extended} {
		p.await(func(object *corev1.Pod) error {
			return unless(slices.ContainsFunc(object.Status.Conditions, func(c corev1.PodCondition) bool { return strings.Contains(c.Message, keptOut) }), "%s has %v", p.name, object.Status)
		})
	}
	templated := u.podFromTemplate(n, "old")
	awaitEvent(t, u.namespace, templated.name, corev1.EventTypeWarning, "FailedResourceClaimCreation", keptOut)
	templated.remove()
	extended.remove()

	n.prepare(t, running.claim)
	running.end(t)
	first.remove()
	u.awaitDeallocated("running")
	keepClassTo(t, class, u.namespace)
	n.run(t, named.scheduled())
}

func TestTheControllerReservesNothingForAClaimThatIsKeptOut(t *testing.T) {
	t.Parallel()
	u, n, class := newTenant(t), newNode(t, "flex-170"), addClass(t, isWhole, "")
	n.stopPlugin(t)
	p := u.podWithClaim(n, u.addClaim("early", "deviceClassName: "+class))
	claim := p.scheduled()
	keepClassTo(t, class, "elsewhere")
	u.addParams("witness", "{count: 1, className: "+class+"}").notReady(v1alpha2.ReasonClassNotAllowed, keptOut)

	n.startPlugin(t)
	p.awaitRefusal("early", v1alpha2.ReasonClassNotAllowed, keptOut)
	keepClassTo(t, class, "null")
	n.run(t, claim)
	u.awaitReserved("early", metav1.ConditionTrue, "Reserved", "")
}

func TestClassParametersListTheirNamespaces(t *testing.T) {
	t.Parallel()
	in, out := newTenant(t), newTenant(t)
	class := addClassParams(t, uniqueName("class"), "{shared: true}")
	spec := "{count: 1, className: " + class.ready() + "}"
	inside, outside := in.addParams("gpu", spec), out.addParams("gpu", spec)
	outside.ready()

	class.edit("{namespaces: [a, "+in.namespace+"]}").await(metav1.ConditionTrue, v1alpha2.ReasonGenerated, in.namespace)
	outside.notReady(v1alpha2.ReasonClassNotAllowed, "an admin can add "+out.namespace)
	out.awaitVerdict(class.name, keptOut)
	assert.NoError(t, errorOf(in.template(inside.ready())))

	class.edit("{namespaces: null}")
	outside.ready()

	// A list that an admin has written on the DeviceClass itself stays.
	keepClassTo(t, class.name, in.namespace)
	class.edit("{shared: false}").await(metav1.ConditionTrue, v1alpha2.ReasonGenerated, in.namespace)
	outside.notReady(v1alpha2.ReasonClassNotAllowed, keptOut)
}

func TestTheChartKeepsAClassToNamespaces(t *testing.T) {
	t.Parallel()
	manifests, err := render(t, "classes: {vfio: {enabled: true, namespaces: [vms, '007']}}")
	assert.NoError(t, err)
	lists := map[string]string{}
	for manifest := range strings.SplitSeq(manifests, "\n---\n") {
		var object metav1.PartialObjectMetadata
		assert.NoError(t, yaml.Unmarshal([]byte(manifest), &object))
		if list, restricted := object.Annotations[names.NamespacesAnnotation]; restricted {
			lists[object.Name] = list
		}
	}
	assert.NoError(t, differs(map[string]string{"gpu-vfio.intel.com": "vms,007"}, lists))
}
