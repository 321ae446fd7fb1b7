//go:build integration

package integration

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"text/template"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
)

func TestClaimsAsWrittenForIntelsDriver(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), newNode(t, "flex-170:3,arc-pro-b60")
	const ours = `device.attributes["gpu.intel.com"].`
	everyAttribute := strings.Join([]string{
		ours + `model == "B60"`, ours + `family == "Arc Pro B-Series"`, ours + `driver == "xe"`, ours + `type == "gpu"`, ours + "sriov", ours + `pciId == "0xe211"`,
		ours + `health == "Healthy"`, ours + `pciAddress == "0000:06:00.0"`, ours + `pciRoot == "00"`,
		`device.attributes["resource.kubernetes.io"].pciBusID == "0000:06:00.0"`, `device.attributes["resource.kubernetes.io"].pcieRoot == "pci0000:00"`,
		`device.capacity["gpu.intel.com"].memory == quantity("24480Mi")`, `device.capacity["gpu.intel.com"].millicores == quantity("1k")`,
	}, " && ")
	choice := func(name, condition string) string {
		return fmt.Sprintf("{name: %s, %s, selectors: [{cel: {expression: '%s'}}]}", name, wholeGPU, condition)
	}
	best := u.addClaimWithSpec("best", "{devices: {requests: [{name: gpu, firstAvailable: ["+choice("max", ours+`family == "Data Center Max"`)+", "+choice("arc", everyAttribute)+"]}]}}")
	assert.NoError(t, differs("0000-06-00-0-0xe211", n.prepare(t, u.podWithClaim(n, best).scheduled())[0].Offer))

	pair := u.addClaimWithSpec("pair", "{devices: {requests: [{name: gpus, exactly: {"+wholeGPU+", count: 2}}], "+
		"constraints: [{matchAttribute: gpu.intel.com/pciRoot}, {matchAttribute: resource.kubernetes.io/pcieRoot}]}}")
	assert.NoError(t, differs(2, len(n.prepare(t, u.podWithClaim(n, pair).scheduled()))))

	implicit := u.podAsking(n, "deviceclass.resource.kubernetes.io/gpu.intel.com: 1")
	eventually(t, func() error { return unless(implicit.object().Spec.NodeName != "", "it is not scheduled") })
	claim, err := shared.Core.ResourceV1().ResourceClaims(u.namespace).Get(t.Context(), implicit.object().Status.ExtendedResourceClaimStatus.ResourceClaimName, metav1.GetOptions{})
	assert.NoError(t, errors.Join(err, differs(names.Device(flex2), ledger.Results(claim)[0].Device)))
}

func TestTheChartsOptionalObjects(t *testing.T) {
	t.Parallel()
	plain := rendered(t, "{}")
	for values, want := range map[string][]string{
		"devicePlugin: {enabled: false}":                    {"DeviceClass/gpu-i915.intel.com", "DeviceClass/gpu-xe.intel.com"},
		"devicePlugin: {monitoring: {enabled: true}}":       {"DeviceClass/gpu-i915-monitoring.intel.com", "DeviceClass/gpu-monitoring.intel.com", "DeviceClass/gpu-xe-monitoring.intel.com"},
		"nodeFeatureRules: {enabled: true}":                 {"NodeFeatureRule/intel-gpu-dra-labels"},
		"metrics: {serviceMonitor: {enabled: true}}":        {"ClusterRoleBinding/intel-gpu-dra-metrics", "Secret/intel-gpu-dra-metrics", "ServiceAccount/intel-gpu-dra-metrics", "ServiceMonitor/intel-gpu-dra-metrics"},
		"metrics: {prometheusRule: {enabled: true}}":        {"PrometheusRule/intel-gpu-dra-rules"},
		"metrics: {dashboard: {enabled: true, labels: {}}}": {"ConfigMap/intel-gpu-dra-dashboard"},
	} {
		assert.NoError(t, differs(want, sets.List(plain.SymmetricDifference(rendered(t, values)))))
	}
}

func TestTheDevicePluginsClassesAreKeptToTheNamespacesOfWholeGPUs(t *testing.T) {
	t.Parallel()
	manifests, err := render(t, "classes: {whole: {namespaces: [ml]}}")
	assert.NoError(t, errors.Join(err, differs(3, strings.Count(manifests, names.NamespacesAnnotation+`: "ml"`))))
}

// It applies the rules as Node Feature Discovery documents them, to devices that are all Intel GPUs.
func TestNodeFeatureRulesGiveIntelsLabels(t *testing.T) {
	var spec struct {
		Rules []struct {
			Labels         map[string]string
			LabelsTemplate string
			MatchFeatures  []struct {
				MatchExpressions map[string]struct{ Value []string }
			}
		}
	}
	data, err := os.ReadFile(chartDir + "/files/node-feature-rules.yaml")
	assert.NoError(t, errors.Join(err, yaml.Unmarshal(data, &spec)))
	flex, integrated := map[string]string{"class": "0380", "device": "56c1"}, map[string]string{"class": "0300", "device": "9a49"}
	var labels strings.Builder
	for _, rule := range spec.Rules {
		expressions := rule.MatchFeatures[0].MatchExpressions
		assert.NoError(t, differs([]string{"8086"}, expressions["vendor"].Value))
		matched := slices.DeleteFunc([]map[string]string{flex, integrated, flex}, func(device map[string]string) bool {
			return !regexp.MustCompile(strings.Join(expressions["device"].Value, "|")).MatchString(device["device"])
		})
		if len(matched) > 0 {
			for key, value := range rule.Labels {
				fmt.Fprintf(&labels, "\n%s=%s\n", key, value)
			}
			assert.NoError(t, template.Must(template.New("").Parse(rule.LabelsTemplate)).Execute(&labels, map[string]map[string][]map[string]string{"pci": {"device": matched}}))
		}
	}
	assert.NoError(t, differs([]string{
		"gpu.intel.com/device-id.0300-9a49.count=1", "gpu.intel.com/device-id.0300-9a49.present=true",
		"gpu.intel.com/device-id.0380-56c1.count=2", "gpu.intel.com/device-id.0380-56c1.present=true",
		"gpu.intel.com/device.count=2", "gpu.intel.com/family=Flex_Series", "gpu.intel.com/product=Flex_140", "intel.feature.node.kubernetes.io/gpu=true",
	}, sets.List(sets.New(strings.Fields(labels.String())...))))
}
