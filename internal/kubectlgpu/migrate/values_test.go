package migrate_test

import (
	"strings"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
)

func devicePlugin(spec string) string {
	return "{apiVersion: deviceplugin.intel.com/v1, kind: GpuDevicePlugin, metadata: {name: g}, spec: {" + spec + "}, status: {numberReady: 1}}"
}

func TestDevicePluginsGiveHelmValues(t *testing.T) {
	const (
		unshared = "devicePlugin: {enabled: true, sharedDevNum: 1}\n"
		either   = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" +
			"{matchExpressions: [{key: gpu, operator: In, values: [flex]}]}, {matchExpressions: [{key: gpu, operator: In, values: [arc]}]}]}}}"
	)
	for name, c := range map[string]struct {
		specs    []string
		want     string
		warnings []string
	}{
		"the defaults":  {[]string{""}, unshared, nil},
		"packed shares": {[]string{"sharedDevNum: 6, preferredAllocationPolicy: Packed"}, "devicePlugin: {enabled: true, sharedDevNum: 6}\nplugin: {policy: packed, policyResource: millicores}", nil},
		"monitoring":    {[]string{"enableMonitoring: yes, monitoringMode: single"}, "devicePlugin: {enabled: true, sharedDevNum: 1, monitoring: {enabled: true}}", nil},
		"links":         {[]string{"bypathMode: single"}, unshared + "plugin: {byPath: links}", nil},
		"all paths":     {[]string{"bypathMode: all"}, unshared + "plugin: {byPath: all}", nil},
		"allowed IDs":   {[]string{"allowIDs: '0x56C0, 0x56c1'"}, unshared + "plugin: {rules: [{exclude: true}, {gpus: ['0x56c0', '0x56c1'], exclude: false}]}", nil},
		"denied IDs":    {[]string{"denyIDs: '0x56c0'"}, unshared + "plugin: {rules: [{gpus: ['0x56c0'], exclude: true}]}", nil},
		"no match": {
			[]string{"image: a, initImage: b, resourceManager: true, enableMonitoring: true, monitoringMode: split, preferredAllocationPolicy: none, sharedDevNum: 2000, logLevel: 11, future: 1"},
			"devicePlugin: {enabled: true, sharedDevNum: 1000, monitoring: {enabled: true}}\nplugin: {logLevel: 10}",
			[]string{"spec.image has", "spec.initImage", "spec.resourceManager", "spec.preferredAllocationPolicy", "spec.sharedDevNum", "spec.logLevel", "spec.future"},
		},
		"one for each kind of node": {
			[]string{
				"nodeSelector: {gpu: flex}, sharedDevNum: 4, preferredAllocationPolicy: balanced, bypathMode: none, tolerations: [{key: a}]",
				"nodeSelector: {gpu: arc}, denyIDs: '0x9a49', tolerations: [{key: a}, {key: b}]",
			},
			"devicePlugin: {enabled: true}\nplugin: {byPath: none, tolerations: [{key: a}, {key: b}], " + either + ", rules: [" +
				"{nodeSelector: {gpu: flex}, sharedDevNum: 4, policy: balanced, policyResource: millicores}, " +
				"{nodeSelector: {gpu: arc}, sharedDevNum: 1}, {nodeSelector: {gpu: arc}, gpus: ['0x9a49'], exclude: true}]}",
			[]string{"its bypathMode differs"},
		},
		"one for all other nodes": {
			[]string{"nodeSelector: {gpu: flex}, sharedDevNum: 4", "sharedDevNum: 2"},
			"devicePlugin: {enabled: true}\nplugin: {rules: [{sharedDevNum: 2}, {nodeSelector: {gpu: flex}, sharedDevNum: 4}]}", nil,
		},
	} {
		t.Run(name, func(t *testing.T) {
			var files []string
			for _, spec := range c.specs {
				files = append(files, devicePlugin(spec))
			}
			got, err := convert(t, files...)
			assert.NoError(t, err)
			assert.Equal(t, objects(t, c.want), objects(t, got.Values))
			assert.Equal(t, nil, objects(t, got.Manifests))
			// Each object has one more, which says that it was replaced.
			assert.Equal(t, len(c.warnings)+len(c.specs), len(got.Warnings))
			for _, warning := range c.warnings {
				if !strings.Contains(strings.Join(got.Warnings, "\n"), warning) {
					t.Errorf("the warnings are %q, want %q", got.Warnings, warning)
				}
			}
		})
	}
}
