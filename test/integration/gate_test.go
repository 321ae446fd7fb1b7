//go:build integration

package integration

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const (
	kueuesGate = "kueue.x-k8s.io/admission"
	isNIC      = `device.driver == "nic.example.com"`
)

// podWith has these fields in its metadata and its spec.
func podWith(metadata, spec string) string {
	if !strings.Contains(spec, "containers:") {
		spec = "containers: [{name: main, image: none}], " + spec
	}
	return "{metadata: {generateName: pod-, " + metadata + "}, spec: {" + spec + "}}"
}

func fromTemplate(name string) string {
	return "resourceClaims: [{name: gpu, resourceClaimTemplateName: " + name + "}]"
}

func fromClaim(name string) string {
	return "resourceClaims: [{name: gpu, resourceClaimName: " + name + "}]"
}

func withLimit(limit string) string {
	return "containers: [{name: main, image: none, resources: {limits: {" + limit + "}}}]"
}

func gatesOf(object *corev1.Pod) (gates []string) {
	for _, gate := range object.Spec.SchedulingGates {
		gates = append(gates, gate.Name)
	}
	return gates
}

// asAdmitted returns an object as the API server would store it.
func asAdmitted[T corev1.Pod | resourceapi.ResourceClaim](t *testing.T, path, manifest string) *T {
	t.Helper()
	object, result := new(T), post(shared.Clients, path, manifest).Param("dryRun", metav1.DryRunAll).Do(t.Context())
	assert.NoError(t, result.Error())
	body, _ := result.Raw()
	assert.NoError(t, json.Unmarshal(body, object))
	return object
}

func (u tenant) awaitGates(manifest string, want ...string) {
	u.t.Helper()
	eventually(u.t, func() error { return differs(want, gatesOf(asAdmitted[corev1.Pod](u.t, u.podsPath(), manifest))) })
}

func (u tenant) addTemplateWithSpec(name, spec string) {
	u.t.Helper()
	assert.NoError(u.t, post(shared.Clients, u.path("resourceclaimtemplates"), resourceObject("ResourceClaimTemplate", name, "{spec: "+spec+"}")).Do(u.t.Context()).Error())
}

func (u tenant) gpuGate() (*v1alpha2.GpuGate, error) {
	return shared.GPU.GpuV1alpha2().GpuGates(u.namespace).Get(u.t.Context(), v1alpha2.GpuGateName, metav1.GetOptions{})
}

func TestOnlyPodsThatThePlannerPlacesGetItsGate(t *testing.T) {
	t.Parallel()
	u, bare, gpu, nic := newTenant(t), newTenant(t), "example.com/"+uniqueName("gpu"), "example.com/"+uniqueName("nic")
	foreign, own := addClass(t, isNIC, "extendedResourceName: "+nic), addClass(t, isWhole, "extendedResourceName: "+gpu)
	u.allowAdminAccess()
	u.addParams("monitor", "{className: "+names.ClassMonitor+"}").ready()
	u.addTemplateWithSpec("admin", claimSpec(wholeGPU+", adminAccess: true"))
	u.addTemplateWithSpec("nic", claimSpec("deviceClassName: "+foreign))
	u.addClaim("nic", "deviceClassName: "+foreign)
	u.addParams("parameters", "{shareable: true}")
	u.addTemplateWithSpec("written", claimSpec(wholeGPU))
	u.addTemplateWithSpec("own", "{devices: {requests: [{name: a, firstAvailable: [{name: b, deviceClassName: "+foreign+"}, {name: c, deviceClassName: "+own+"}]}]}}")
	u.addClaim("written", anyVF)

	for _, spec := range []string{
		fromTemplate("parameters"), fromClaim("parameters"), fromTemplate("written"), fromClaim("written"), fromTemplate("own"),
		"resourceClaims: [{name: a, resourceClaimName: nic}, {name: b, resourceClaimTemplateName: written}]",
		fromTemplate("written") + ", " + withLimit("intel.com/gpu: 1"),
		fromTemplate("written") + ", tolerations: [{operator: Exists, effect: NoSchedule}]",
		fromTemplate("written") + ", schedulingGates: [{name: " + names.PlannerGate + "}]",
	} {
		u.awaitGates(podWith("", spec), names.PlannerGate)
	}
	for _, spec := range []string{
		withLimit("intel.com/gpu: 1"), withLimit("cpu: 1, gpu.intel.com/i915: 2"), withLimit(gpu + ": 1"),
		withLimit(resourceapi.ResourceDeviceClassPrefix + names.ClassShared + ": 1"), withLimit(resourceapi.ResourceDeviceClassPrefix + own + ": 1"),
		"initContainers: [{name: first, image: none, resources: {limits: {intel.com/gpu: 1}}}]",
	} {
		bare.awaitGates(podWith("", spec), names.PlannerGate)
	}
	u.awaitGates(podWith("", fromTemplate("written")+", schedulingGates: [{name: "+kueuesGate+"}]"), kueuesGate, names.PlannerGate)

	for name, manifest := range map[string]string{
		"no GPU":                    podWith("", withLimit("cpu: 1")),
		"none of a GPU":             podWith("", withLimit("intel.com/gpu: 0")),
		"another driver's template": podWith("", fromTemplate("nic")),
		"another driver's claim":    podWith("", fromClaim("nic")),
		"another driver's resource": podWith("", withLimit(nic+": 1")),
		"another driver's class":    podWith("", withLimit(resourceapi.ResourceDeviceClassPrefix+foreign+": 1")),
		"a claim that is missing":   podWith("", fromClaim("own")),
		"admin access":              podWith("", fromTemplate("admin")),
		"a monitor":                 podWith("", fromClaim("monitor")),
		"a monitor's resource":      podWith("", withLimit("gpu.intel.com/monitoring: 1")),
		"a DaemonSet":               podWith("ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: a, uid: a, controller: true}]", fromTemplate("written")),
		"a mirror":                  podWith("annotations: {kubernetes.io/config.mirror: a}", "nodeName: a, "+withLimit("intel.com/gpu: 1")),
		"another scheduler":         podWith("", "schedulerName: other, "+fromTemplate("written")),
		"a node's name":             podWith("", "nodeName: a, "+fromTemplate("written")),
		"a node's name, rewritten":  podWith("", "nodeName: a, "+withLimit("intel.com/gpu: 1")),
		"a node's name, given late": podWith("", "nodeName: a, schedulingGates: [{name: "+names.PlannerGate+"}], "+fromTemplate("written")),
	} {
		t.Run(name, func(t *testing.T) {
			assert.NoError(t, differs([]string{}, gatesOf(asAdmitted[corev1.Pod](t, u.podsPath(), manifest))))
		})
	}
	// The name is that of a template in another namespace.
	assert.NoError(t, differs([]string{}, gatesOf(asAdmitted[corev1.Pod](t, bare.podsPath(), podWith("", fromTemplate("written"))))))
}

func TestAGpuGateFollowsItsNamespace(t *testing.T) {
	t.Parallel()
	u, class := newTenant(t), addClass(t, isNIC, "")
	await := func(want v1alpha2.GpuGateSpec) (gate *v1alpha2.GpuGate) {
		t.Helper()
		eventually(t, func() (err error) {
			gate, err = u.gpuGate()
			return errors.Join(err, differs(want, gate.Spec))
		})
		return gate
	}
	u.addTemplateWithSpec("later", claimSpec("deviceClassName: "+class))
	u.addTemplateWithSpec("gpu", claimSpec(wholeGPU))
	first := await(v1alpha2.GpuGateSpec{Templates: []string{"gpu"}})

	// A pod's own claim is not listed, so the next write is the only one.
	u.addPod(corev1.PodSpec{SchedulingGates: []corev1.PodSchedulingGate{{Name: kueuesGate}}}, corev1.PodResourceClaim{ResourceClaimTemplateName: new("gpu")}).
		await(func(object *corev1.Pod) error { return differs(1, len(object.Status.ResourceClaimStatuses)) })
	u.addClaim("named", wholeGPU)
	assert.NoError(t, differs(first.Generation+1, await(v1alpha2.GpuGateSpec{Templates: []string{"gpu"}, Claims: []string{"named"}}).Generation))

	mergePatch(t, classesPath+"/"+class, "{metadata: {annotations: {"+names.ModesAnnotation+": whole}}}")
	all := v1alpha2.GpuGateSpec{Templates: []string{"gpu", "later"}, Claims: []string{"named"}}
	await(all)
	remove(t, gpuAPI+"/namespaces/"+u.namespace+"/gpugates/"+v1alpha2.GpuGateName)
	await(all)
	for _, path := range []string{"resourceclaimtemplates/gpu", "resourceclaimtemplates/later", "resourceclaims/named"} {
		remove(t, u.path(path))
	}
	eventually(t, func() error { return gone(u.gpuGate()) })
}

func TestAPodsClaimToleratesTheHoldForThatPod(t *testing.T) {
	t.Parallel()
	const (
		ofPod = "ownerReferences: [{apiVersion: v1, kind: Pod, name: a, uid: the-pod, controller: true}]"
		held  = "{key: " + names.HeldFor + ", operator: Equal, value: the-pod, effect: NoSchedule}"
	)
	u := newTenant(t)
	want := resourceapi.DeviceToleration{Key: names.HeldFor, Operator: resourceapi.DeviceTolerationOpEqual, Value: "the-pod", Effect: resourceapi.DeviceTaintEffectNoSchedule}
	// places says where each way has the toleration, or -1.
	places := func(metadata, spec string) (found []int) {
		for _, request := range asAdmitted[resourceapi.ResourceClaim](t, u.path("resourceclaims"), "{metadata: {name: a, "+metadata+"}, spec: "+spec+"}").Spec.Devices.Requests {
			if request.Exactly != nil {
				request.FirstAvailable = []resourceapi.DeviceSubRequest{{Tolerations: request.Exactly.Tolerations}}
			}
			for _, way := range request.FirstAvailable {
				slices.Reverse(way.Tolerations)
				if at := slices.Index(way.Tolerations, want); at >= 0 {
					found = append(found, len(way.Tolerations)-1-at)
				} else {
					found = append(found, -1)
				}
			}
		}
		return found
	}
	tolerating := func(count int) string {
		return claimSpec(wholeGPU + ", tolerations: [" + strings.Repeat("{key: a, operator: Exists}, ", count) + "]")
	}
	own := addClass(t, isB60, "")
	eventually(t, func() error { return differs([]int{0}, places(ofPod, claimSpec("deviceClassName: "+own))) })
	for name, c := range map[string]struct {
		metadata, spec string
		want           []int
	}{
		"after its own":    {ofPod, tolerating(15), []int{15}},
		"not without room": {ofPod, tolerating(16), []int{-1}},
		"not twice":        {ofPod, claimSpec(wholeGPU + ", tolerations: [" + held + "]"), []int{0}},
		"on each way of ours": {ofPod, "{devices: {requests: [{name: a, exactly: {deviceClassName: nic}}, {name: b, exactly: {" + wholeGPU + "}}, " +
			"{name: c, firstAvailable: [{name: d, " + anyVF + "}, {name: e, deviceClassName: nic}, {name: f, " + wholeGPU + "}]}]}}", []int{-1, 0, 0, -1, 0}},
		"not for another driver":       {ofPod, claimSpec("deviceClassName: nic"), []int{-1}},
		"not in an empty claim":        {ofPod, "{}", nil},
		"not in a named claim":         {"", claimSpec(wholeGPU), []int{-1}},
		"not for an extended resource": {ofPod + ", annotations: {" + resourceapi.ExtendedResourceClaimAnnotation + ": 'true'}", claimSpec(wholeGPU), []int{-1}},
	} {
		if err := differs(c.want, places(c.metadata, c.spec)); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAQuotaLetsOnlyAdmittedPodsBeAllocated(t *testing.T) {
	withoutLeader(t)
	u, free := newTenant(t), newTenant(t)
	u.allowAdminAccess()
	const gpu = "driver: gpu.intel.com, device: a"
	status := func(result, pod string) string {
		return fmt.Sprintf("{status: {allocation: {devices: {results: [{request: gpu, pool: a, %s}]}}, reservedFor: [{resource: pods, name: a, uid: %s}]}}", result, pod)
	}
	try := func(u tenant, patch string) error {
		return patchRequest(t, shared.Clients, u.path("resourceclaims/gpu/status"), patch).Param("dryRun", metav1.DryRunAll).Do(t.Context()).Error()
	}
	free.addClaim("gpu", wholeGPU)
	u.addClaim("gpu", wholeGPU)
	quotas := gpuAPI + "/namespaces/" + u.namespace + "/gpuquotas"
	for _, name := range []string{"one", "two"} {
		assert.NoError(t, post(shared.Clients, quotas, gpuObject("GpuQuota", name, "spec: {hard: {gpus: 1}}")).Do(t.Context()).Error())
		eventually(t, func() error {
			return refusedWith("waiting for room in GpuQuota "+name, try(u, status(gpu, "admitted")))
		})
		mergePatch(t, quotas+"/"+name+"/status", "{status: {admittedPods: [other, admitted]}}")
		eventually(t, func() error { return try(u, status(gpu, "admitted")) })
	}
	const refusal = "waiting for room in GpuQuota"
	assert.NoError(t, errors.Join(
		refusedWith(refusal, try(u, status(gpu, "stranger"))),
		refusedWith(refusal, try(u, "{status: {allocation: {devices: {results: [{request: gpu, pool: a, "+gpu+"}]}}}}")),
		try(u, status(gpu+", adminAccess: true", "stranger")),
		try(u, status("driver: gpu.intel.com, device: monitor", "stranger")),
		try(u, status("driver: nic.example.com, device: a", "stranger")),
		try(free, status(gpu, "stranger")),
	))
	// Pods may join a claim that is allocated.
	mergePatch(t, u.path("resourceclaims/gpu/status"), strings.Replace(status(gpu, "admitted"), "resource: pods", "resource: jobs", 1))
	assert.NoError(t, try(u, status(gpu, "stranger")))
	remove(t, u.path("resourceclaims/gpu"))
}
