//go:build integration

package integration

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
)

func render(t *testing.T, values string) (string, error) {
	return shared.run(t.Context(), values, "helm", "template", "dra", chartDir, "--values", "-",
		"--api-versions", "v1/Pod,admissionregistration.k8s.io/v1/MutatingAdmissionPolicy")
}

func TestTheChartRefusesBadValues(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]verdict{
		"a misspelt key":                  {"plugin: {vfSising: equal}", "vfSising"},
		"an unknown class":                {"classes: {tile: {enabled: true}}", "tile"},
		"a switch that is a word":         {"classes: {vf: {enabled: 'false'}}", "enabled"},
		"two namespaces in one":           {"classes: {vf: {namespaces: ['a,b']}}", "namespaces"},
		"an unknown policy":               {"plugin: {policy: spread}", "policy"},
		"a policy left empty":             {"plugin: {policy: }", "policy"},
		"a switch left empty":             {"classes: {vf: {enabled: }}", "enabled"},
		"a VF count of 0":                 {"plugin: {vfCounts: [0]}", "vfCounts"},
		"a duration with no unit":         {"plugin: {vfLinger: '30'}", "vfLinger"},
		"a timeout beyond the kubelet's":  {"plugin: {prepareTimeout: 45s}", "prepareTimeout"},
		"a rescan interval of 0":          {"plugin: {rescanInterval: 0s}", "rescanInterval"},
		"a relative path":                 {"plugin: {kubeletRoot: var/lib/kubelet}", "kubeletRoot"},
		"an unknown way of sharing":       {"plugin: {consumableShares: all}", "consumableShares"},
		"a budget that blocks all drains": {"controller: {maxUnavailable: 0}", "maxUnavailable"},
		"negative replicas":               {"controller: {replicas: -1}", "replicas"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := render(t, c.body)
			assert.NoError(t, errors.Join(refusedWith("schema", err), refusedWith(c.wantRefusal, err)))
		})
	}
}

// rendered names the objects that the chart gives for some values.
func rendered(t *testing.T, values string) sets.Set[string] {
	t.Helper()
	manifests, err := render(t, values)
	assert.NoError(t, err)
	objects := sets.New[string]()
	for manifest := range strings.SplitSeq(manifests, "\n---\n") {
		var object metav1.PartialObjectMetadata
		assert.NoError(t, yaml.Unmarshal([]byte(manifest), &object))
		objects.Insert(object.Kind + "/" + object.Name)
	}
	return objects
}

func TestEachClassCanBeSwitchedOff(t *testing.T) {
	t.Parallel()
	all := rendered(t, "{}")
	for class, want := range map[string][]string{
		"whole":   {"DeviceClass/gpu-i915.intel.com", "DeviceClass/gpu-xe.intel.com", "DeviceClass/gpu.intel.com"},
		"shared":  {"DeviceClass/gpu-shared.intel.com"},
		"vf":      {"DeviceClass/gpu-vf.intel.com"},
		"monitor": {"DeviceClass/gpu-monitor.intel.com"},
	} {
		t.Run(class, func(t *testing.T) {
			assert.NoError(t, differs(want, sets.List(all.SymmetricDifference(rendered(t, "classes: {"+class+": {enabled: false}}")))))
		})
	}
}

// pluginPod returns the plugin's pod as the chart gives it for some values.
func pluginPod(t *testing.T, values string) corev1.PodSpec {
	t.Helper()
	manifests, err := render(t, values)
	assert.NoError(t, err)
	var plugin appsv1.DaemonSet
	for manifest := range strings.SplitSeq(manifests, "\n---\n") {
		if strings.Contains(manifest, "kind: DaemonSet") {
			assert.NoError(t, yaml.UnmarshalStrict([]byte(manifest), &plugin))
		}
	}
	return plugin.Spec.Template.Spec
}

func TestValuesReachThePluginsPod(t *testing.T) {
	t.Parallel()
	pod := pluginPod(t, "plugin: {kubeletRoot: /data/kubelet/, cdiRoot: /data/cdi, seLinuxOptions: {type: spc_t}}")
	hostPaths, mounts := map[string]string{}, map[string]string{}
	for _, volume := range pod.Volumes {
		hostPaths[volume.Name] = volume.HostPath.Path
	}
	for _, mount := range pod.Containers[0].VolumeMounts {
		mounts[hostPaths[mount.Name]] = mount.MountPath
	}
	assert.NoError(t, errors.Join(
		differs("spc_t", pod.SecurityContext.SELinuxOptions.Type),
		differs(true, slices.Contains(pod.Containers[0].Command, "--kubelet-root=/data/kubelet")),
		differs(map[string]string{
			"/data/kubelet/plugins/gpu.intel.com": "/data/kubelet/plugins/gpu.intel.com", "/data/kubelet/plugins_registry": "/data/kubelet/plugins_registry",
			"/data/kubelet/pod-resources": "/pod-resources", "/data/cdi": "/cdi", "/run/intel-gpu-dra": "/locks", "/sys": "/host/sys", "/dev": "/host/dev",
			"/proc": "/host/proc", "/var/run/nri": "/nri",
		}, mounts),
	))
}

func TestHelmTestAsksOnlyForClassesThatItMayUse(t *testing.T) {
	t.Parallel()
	manifests, err := render(t, "classes: {vf: {namespaces: [team]}, shared: {namespaces: [team, default]}}")
	assert.NoError(t, err)
	for class, want := range map[string]bool{"gpu-vf.intel.com": false, "gpu-shared.intel.com": true, "gpu.intel.com": true} {
		assert.NoError(t, differs(want, strings.Contains(manifests, `"deviceClassName":"`+class+`"`)))
	}
}

func TestTheControllersBudgetLetsTheOnlyNodeBeDrained(t *testing.T) {
	t.Parallel()
	pool := uniqueName("pool")
	expect := func(want, values string, flags ...string) {
		t.Helper()
		manifests, err := shared.run(t.Context(), "controller: {nodeSelector: {pool: "+pool+"}, "+values+"}", "helm", append([]string{
			"template", "dra", chartDir, "--namespace", driverNamespace, "--values", "-",
			"--show-only", "templates/controller-budget.yaml", "--show-only", "templates/controller.yaml"}, flags...)...)
		assert.NoError(t, err)
		first, second, _ := strings.Cut(manifests, "\n---\n")
		var budget policyv1.PodDisruptionBudget
		var deployment appsv1.Deployment
		assert.NoError(t, errors.Join(yaml.UnmarshalStrict([]byte(first), &budget), yaml.UnmarshalStrict([]byte(second), &deployment)))
		assert.NoError(t, differs(policyv1.PodDisruptionBudgetSpec{
			Selector: deployment.Spec.Selector, MaxUnavailable: new(intstr.Parse(want)), UnhealthyPodEvictionPolicy: new(policyv1.AlwaysAllow),
		}, budget.Spec))
	}
	addNode := func(pool, spec string) {
		t.Helper()
		name := uniqueName("plain")
		assert.NoError(t, post(shared.Clients, "/api/v1/nodes", "{metadata: {name: "+name+", labels: {kubernetes.io/os: linux, pool: "+pool+"}}}").Do(t.Context()).Error())
		t.Cleanup(func() {
			assert.NoError(t, shared.Core.CoreV1().Nodes().Delete(context.WithoutCancel(t.Context()), name, metav1.DeleteOptions{}))
		})
		mergePatch(t, "/api/v1/nodes/"+name, "spec: "+spec)
	}
	const live = "--dry-run=server"

	addNode(pool, "{taints: []}")
	addNode(pool, "{taints: [{key: control-plane, effect: NoSchedule}]}")
	addNode(pool, "{taints: [], unschedulable: true}")
	addNode("other", "{taints: []}")
	expect("100%", "", live)
	addNode(pool, "{taints: [{key: spare, effect: PreferNoSchedule}]}")
	expect("1", "", live)
	// One of one may go.
	expect("1", "replicas: 1", live)
	expect("100%", "")
	expect("1", "maxUnavailable: 1")
	expect("50%", "maxUnavailable: 50%")
}
