package migrate_test

import (
	"fmt"
	"strings"
	"testing"
)

// untyped is an item as the API server gives it in a ResourceClaimList.
const untyped = "{metadata: {name: c}, spec: {devices: {requests: [{name: gpu, deviceClassName: k}]}}}"

func resource(version, kind, spec string) string {
	return "{apiVersion: resource.k8s.io/" + version + ", kind: " + kind + ", metadata: {name: c}, spec: {" + spec + "}}"
}

func requesting(version, fields string) string {
	return resource(version, "ResourceClaim", "devices: {requests: [{name: gpu, "+fields+"}]}")
}

func list(items ...string) string {
	return "{apiVersion: v1, kind: List, items: [" + strings.Join(items, ", ") + "]}"
}

func TestLaterVersionsBecomeV1(t *testing.T) {
	const (
		all = "deviceClassName: k, selectors: [{cel: {expression: 'true'}}], allocationMode: ExactCount, count: 2, adminAccess: false, " +
			"tolerations: [{key: a, operator: Equal, value: b, effect: NoExecute, tolerationSeconds: 5}], capacity: {requests: {memory: 1Gi}}"
		choices = "firstAvailable: [{name: a, deviceClassName: k, count: 2}, {name: b, deviceClassName: l, capacity: {requests: {millicores: 5}}}]"
		class   = "selectors: [{cel: {expression: 'true'}}], config: [{opaque: {driver: d, parameters: {a: 1}}}], extendedResourceName: example.com/gpu"
	)
	one := func(from, to, warning string) meaning { return meaning{[]string{from}, []string{to}, warning} }
	old, current := requesting("v1beta1", "deviceClassName: k"), requesting("v1", "exactly: {deviceClassName: k}")
	with := func(object, metadata string) string {
		return strings.Replace(object, "name: c", "name: c, "+metadata, 1)
	}
	asJSON := `{"apiVersion": "resource.k8s.io/v1beta1", "kind": "ResourceClaim", "metadata": {"name": "c"}, "spec": {"devices": {"requests": [{"name": "gpu", "deviceClassName": "k"}]}}}`
	cases := map[string]meaning{
		"v1 stays":                        one(current, current, ""),
		"only the version was changed":    one(requesting("v1", all), requesting("v1", "exactly: {"+all+"}"), ""),
		"v1beta2 has exactly":             one(requesting("v1beta2", "exactly: {"+all+"}"), requesting("v1", "exactly: {"+all+"}"), ""),
		"empty fields beside choices":     one(requesting("v1beta1", "deviceClassName: '', adminAccess: null, "+choices), requesting("v1", choices), ""),
		"no choices":                      one(requesting("v1beta1", "deviceClassName: k, firstAvailable: []"), current, ""),
		"an empty controller":             one(resource("v1alpha3", "ResourceClaim", "controller: ''"), resource("v1", "ResourceClaim", ""), ""),
		"a controller":                    one(resource("v1alpha3", "ResourceClaim", "controller: d"), resource("v1", "ResourceClaim", ""), "in place of d"),
		"the user's finalizer stays":      one(with(old, "finalizers: [a/b, resource.kubernetes.io/delete-protection]"), with(current, "finalizers: [a/b]"), ""),
		"a claim that was made for a pod": one(list(with(old, "ownerReferences: [{kind: Pod}]"), old), list(current), "left out"),
		"a typed List from the API server": one(
			"{apiVersion: resource.k8s.io/v1beta1, kind: ResourceClaimList, items: ["+untyped+"]}", list(current), ""),
		"an anchor between versions": one(
			list(strings.Replace(old, "spec: ", "spec: &s ", 1), "{apiVersion: example.com/v1, kind: A, spec: *s}"),
			list(current, "{apiVersion: example.com/v1, kind: A, spec: {devices: {requests: [{name: gpu, deviceClassName: k}]}}}"), ""),
		"a template from a cluster": one(
			resource("v1beta1", "ResourceClaimTemplate", "metadata: {creationTimestamp: null}, spec: {}"), resource("v1", "ResourceClaimTemplate", "spec: {}"), ""),
		"a class of the chart's name": one(
			strings.Replace(resource("v1beta1", "DeviceClass", ""), "name: c", "name: gpu.intel.com", 1),
			strings.Replace(resource("v1", "DeviceClass", ""), "name: c", "name: gpu.intel.com", 1), "the chart has a class of this name"),
		"JSON as jq prints it": {[]string{asJSON + "\n" + asJSON}, []string{current, current}, ""},
	}
	for _, version := range []string{"v1alpha3", "v1beta1", "v1beta2"} {
		cases["each field of "+version] = one(requesting(version, all), requesting("v1", "exactly: {"+all+"}"), "")
		cases["choices of "+version] = one(requesting(version, choices), requesting("v1", choices), "")
		cases["a class of "+version] = one(resource(version, "DeviceClass", class), resource("v1", "DeviceClass", class), "")
	}
	for name, c := range cases {
		t.Run(name, c.check)
	}
}

func TestNothingUnservedPassesInSilence(t *testing.T) {
	for header, warning := range map[string]string{
		"resource.k8s.io/v1alpha1 PodScheduling":                "so remove it",
		"resource.k8s.io/v1alpha2 PodSchedulingContext":         "so remove it",
		"resource.k8s.io/v1alpha3 PodSchedulingContext":         "so remove it",
		"resource.k8s.io/v1alpha2 ResourceSlice":                "so remove it",
		"resource.k8s.io/v1beta2 ResourceSlice":                 "so remove it",
		"resource.k8s.io/v1alpha2 ResourceClaimParameters":      "no such kind",
		"resource.k8s.io/v1beta1 ResourceClass":                 "no such kind",
		"resource.k8s.io/v1beta3 ResourceClaim":                 "no such kind",
		"resource.k8s.io/v1alpha3 DeviceTaintRule":              "from 1.37",
		"gpu.resource.intel.com/v1alpha1 GpuClaimParameters":    "serves only",
		"gpu.resource.intel.com/v1alpha2 GpuAllocationState":    "writes its own",
		"batch/v1beta1 CronJob":                                 "a current version",
		"policy/v1beta1 PodSecurityPolicy":                      "a current version",
		"apiextensions.k8s.io/v1beta1 CustomResourceDefinition": "a current version",
		"resource.k8s.io/v1 ResourceSlice":                      "",
		"kueue.x-k8s.io/v1beta1 LocalQueue":                     "",
		"deviceplugin.intel.com/v1 QatDevicePlugin":             "",
	} {
		version, kind, _ := strings.Cut(header, " ")
		object := []string{fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: a}}", version, kind)}
		t.Run(header, meaning{object, object, warning}.check)
	}
}
