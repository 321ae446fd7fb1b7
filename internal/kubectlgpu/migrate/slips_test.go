package migrate_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
)

// Each slip is made in the first place where a sample has the text, and must be named with that line.
func TestASlipIsNamedAndNeverMisread(t *testing.T) {
	for file, slips := range map[string][]struct{ right, wrong, cause string }{
		"classic.yaml": {
			{"kind: ResourceClass", "kind: RESOURCECLASS", `kind is "RESOURCECLASS"; write ResourceClass`},
			{"kind: ResourceClass", "kind: ResourceClass.", "write ResourceClass"},
			{"kind: ResourceClass", "kind: ＲｅｓｏｕｒｃｅＣｌａｓｓ", "write ResourceClass"},
			{"kind: ResourceClass", "Kind: ResourceClass", `the key "Kind" must be written kind`},
			{"resource.k8s.io/v1alpha2", "resource.k8s.io/V1Alpha2", "write resource.k8s.io/v1alpha2"},
			{"  name: farm-params", "  Name: farm-params", "must be written name"},
			{"  name: farm-params", "\tname: farm-params", "indented with a tab"},
			{"  name: frame-params", "\u00a0\u00a0name: frame-params", "non-breaking space"},
			{"name: worker", "name: “worker”", "curly quote"},
			{"driverName: gpu.", "driverName: GPU.", "write gpu.resource.intel.com"},
			{"    parametersRef:", "    parametersref:", "must be written parametersRef"},
			{"    parametersRef:", "  parametersRef:", "has no field parametersRef under spec; check the indentation"},
			{"spec: {count: 1,", "Spec: {count: 1,", "must be written spec"},
			{"{count: 1,", "{count:1,", "a space is missing after the colon"},
			{"count: 1", `count: "1"`, "must be a whole number, without quotes"},
			{"count: 1", "count: ${GPUS}", "fill in the variable first"},
			{"shared: true", `shared: "true"`, "must be true or false, without quotes"},
			{"shared: true", "shared:\u00a0true", "non-breaking space"},
			{"resourceClassName: farm", `resourceClassName: "{{ .Values.class }}"`, "looks like a template"},
			{"Mode: Immediate", "Mode: Now", "must be WaitForFirstConsumer or Immediate"},
			{"  resourceClaims:", "  ResourceClaims:", "must be written resourceClaims"},
			{"source: {", "Source: {", "must be written source"},
			{"{resourceClaimName: preview}", "{resourceClaimName: ‘preview’}", "curly quote"},
			{"for 4K.", "for 4K \x96 at most.", "Windows-1252"},
		},
		"newer.yaml": {
			{"kind: GpuDevicePlugin", "kind: GPUDevicePlugin", "write GpuDevicePlugin"},
			{"kind: List", "kind: list", "write List"},
			{"apiVersion: resource.k8s.io/v1alpha3\nkind: DeviceClass", "kind: DeviceClass", "DeviceClass flex has no apiVersion"},
			{"apiVersion: resource.k8s.io/v1alpha3\nkind: DeviceClass", "apiVersion: resource.k8s.io/v1alpha3", "has no kind"},
			{`== "0x56c0"`, "== “0x56c0”", "curly quote"},
			{"deviceClassName: flex", "deviceclassname: flex", "must be written deviceClassName"},
			{"count: 2", "cuont: 2", "has no field cuont"},
			{"allocationMode: All", "allocationMode: all", "must be one of ExactCount, All"},
			{"- name: gpus", "- name: on", "put it in quotes"},
			{"- name: gpus\n        deviceClassName: flex", "- name: gpus", "request gpus of ResourceClaimTemplate pair has no deviceClassName"},
			{`- deviceClassName: ""`, "- adminAccess: true", "has adminAccess beside firstAvailable"},
			{"[{operator: Exists, effect: NoExecute}]", "{operator: Exists}", "must be a list"},
			{"sharedDevNum: 4", "SharedDevNum: 4", "must be written sharedDevNum"},
			{"sharedDevNum: 4", "sharedDevNum: -4", "must be at least 1"},
			{"bypathMode: none", "bypathMode: some", "must be one of single, all, none"},
			{"0x9a49,0xa7a0", "9a49", "such as 0x56c0"},
			{"denyIDs: 0x9a49,0xa7a0", "denyIDs: '0x9a49'\n  allowIDs: '0x56c0'", "both allowIDs and denyIDs"},
			{`gpu: "true"`, "gpu: true", "put it in quotes"},
		},
	} {
		clean := load(t, file)
		for _, slip := range slips {
			t.Run(slip.wrong, func(t *testing.T) {
				before, after, _ := strings.Cut(clean, slip.right)
				_, err := convert(t, before+slip.wrong+after)
				assert.ErrorContains(t, err, slip.cause)
				assert.ErrorContains(t, err, fmt.Sprintf("a.yaml:%d: ", 1+strings.Count(before, "\n")))
			})
		}
	}
}

func TestParametersOfNearlyTheNameAreNamed(t *testing.T) {
	_, err := convert(t, strings.Replace(load(t, "classic.yaml"), "farm-params", "Farm-Params", 1))
	assert.ErrorContains(t, err, "needs GpuClassParameters farm-params, which is not in the input; a.yaml:2 has Farm-Params")
}

func TestCurlyQuotesThatMayBeMeantGetAWarning(t *testing.T) {
	object := []string{"apiVersion: v1\nkind: ConfigMap\ndata:\n  a: “1”"}
	meaning{object, object, "a.yaml:4: ConfigMap: this line has a curly quote"}.check(t)
}
