//go:build integration

package integration

import (
	"strings"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
)

type verdict struct{ body, wantRefusal string }

func checkSchema(t *testing.T, kind, path string, cases map[string]verdict) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			assert.NoError(t, refusedWith(c.wantRefusal, dryRun(t.Context(), shared.Clients, path, gpuObject(kind, "example", c.body))))
		})
	}
}

func TestClaimParametersSchema(t *testing.T) {
	checkSchema(t, "GpuClaimParameters", gpuAPI+"/namespaces/default/gpuclaimparameters", map[string]verdict{
		"takes no spec":                     {},
		"takes the lower limits":            {body: "spec: {count: 1, memory: 8, millicores: 1, type: gpu, shareable: false}"},
		"takes the upper limits":            {body: "spec: {count: 640, memory: 1048576, millicores: 1000, type: any, shareable: true}"},
		"takes a monitor":                   {body: "spec: {count: 1, type: gpu, className: gpu-monitor.intel.com}"},
		"needs no count":                    {body: "spec: {type: vf}"},
		"refuses count 0":                   {"spec: {count: 0}", "spec.count"},
		"refuses count 641":                 {"spec: {count: 641}", "spec.count"},
		"refuses 7 MiB":                     {"spec: {count: 1, memory: 7}", "is in MiB"},
		"refuses memory in bytes":           {"spec: {count: 1, memory: 1048577}", "is in MiB, not in bytes"},
		"refuses memory with a unit":        {"spec: {count: 1, memory: 4Gi}", "of MiB: for 4Gi, write 4096"},
		"refuses memory in quotes":          {"spec: {memory: '4096'}", "is a plain number"},
		"refuses millicores as for a CPU":   {"spec: {millicores: 250m}", "for a quarter of a GPU, write 250"},
		"refuses a fraction":                {"spec: {millicores: 0.25}", "spec.millicores"},
		"refuses 0 millicores":              {"spec: {count: 1, millicores: 0}", "spec.millicores"},
		"refuses 1001 millicores":           {"spec: {count: 1, millicores: 1001}", "spec.millicores"},
		"refuses an unknown type":           {"spec: {count: 1, type: tile}", `"gpu", "vf", "any"`},
		"refuses a misspelt field":          {"spec: {count: 1, milicores: 5}", "unknown field"},
		"refuses an impossible class name":  {"spec: {count: 1, className: Flex_170}", "must be the name of a class"},
		"refuses a VF from the monitor":     {"spec: {count: 1, type: vf, className: gpu-monitor.intel.com}", "only type gpu"},
		"refuses millicores of a whole GPU": {"spec: {count: 1, millicores: 5, className: gpu.intel.com}", "omit className"},
	})
}

func TestClassParametersSchema(t *testing.T) {
	checkSchema(t, "GpuClassParameters", gpuAPI+"/gpuclassparameters", map[string]verdict{
		"takes no spec":                        {},
		"takes Intel's monitor class":          {body: "spec: {monitor: true, shared: false}"},
		"leaves selectors to the controller":   {body: "spec: {shared: true, deviceSelector: [{type: other, name: ''}]}"},
		"refuses two namespaces in one":        {"spec: {shared: true, namespaces: ['a,b']}", "spec.namespaces[0]"},
		"refuses 257 namespaces":               {"spec: {shared: true, namespaces: [" + strings.Repeat("a,", 257) + "]}", "at most 256"},
		"needs shared":                         {"spec: {monitor: true}", "spec.shared: Required"},
		"needs the type and name of selectors": {"spec: {shared: true, deviceSelector: [{type: gpu}]}", "name: Required"},
	})
}

func TestQuotaSchema(t *testing.T) {
	hard := func(amounts string) string { return "spec: {hard: {" + amounts + "}}" }
	checkSchema(t, "GpuQuota", gpuAPI+"/namespaces/default/gpuquotas", map[string]verdict{
		"takes no limit":             {body: hard("")},
		"takes zeros":                {body: hard("memory: 0, millicores: 0, vfs: 0")},
		"takes a fraction":           {body: hard("memory: 1.5Ti")},
		"takes a number of bytes":    {body: hard("memory: 17179869184")},
		"refuses MiB with no unit":   {hard("memory: 4096"), "write 4096Mi or 4Gi"},
		"refuses that as a string":   {hard("memory: '4096'"), "write 4096Mi or 4Gi"},
		"refuses millibytes":         {hard("memory: 4096m"), "as in 32Gi"},
		"refuses GB":                 {hard("memory: 32GB"), "spec.hard.memory"},
		"refuses negative memory":    {hard("memory: -1Gi"), "as in 32Gi"},
		"refuses an overflow":        {hard("memory: 9999Ei"), "as in 32Gi"},
		"refuses negative VFs":       {hard("vfs: -1"), "spec.hard.vfs"},
		"refuses millicores as CPU":  {hard("millicores: 500m"), "spec.hard.millicores"},
		"refuses a misspelt field":   {hard("vf: 1"), "unknown field"},
		"takes an empty spec":        {body: "spec: {}"},
		"takes a guarantee alone":    {body: "spec: {guaranteed: {memory: 32Gi, gpus: 2}}"},
		"takes one as large as hard": {body: "spec: {guaranteed: {memory: 1024Mi, gpus: 2}, hard: {memory: 1073741824, gpus: 2, vfs: 0}}"},
		"refuses more GPUs":          {"spec: {guaranteed: {gpus: 3}, hard: {gpus: 2}}", "not be more than hard"},
		"refuses more memory":        {"spec: {guaranteed: {memory: 1Ti}, hard: {memory: 32Gi}}", "not be more than hard"},
		"refuses a guarantee in MiB": {"spec: {guaranteed: {memory: 4096}}", "write 4096Mi or 4Gi"},
		"takes an idle time":         {body: "spec: {idleAfter: 1h30m}"},
		"refuses days":               {"spec: {idleAfter: 2d}", "as in 30m or 48h"},
		"refuses seconds":            {"spec: {idleAfter: 30s}", "1m or more"},
		"refuses a bare number":      {"spec: {idleAfter: '30'}", "as in 30m or 48h"},
		"refuses centuries":          {"spec: {idleAfter: 9999999h}", "as in 30m or 48h"},
	})
}

func TestAllocationStateSchema(t *testing.T) {
	const classic = `status: Ready
spec:
  allocatableDevices:
    "0000:03:00.0-0x56c0": {uid: "0000:03:00.0-0x56c0", memory: 14248, millicores: 1000, model: "0x56c0", type: gpu, parentuid: "", maxvfs: 31, vfindex: 0, ecc: true}
  taintedDevices:
    "0000:03:00.0-0x56c0": {reasons: {HighGpuTemperature: true}}
    "0000:04:00.0-0x56c0": {}
  allocatedClaims:
    claim:
      gpus: [{uid: "", memory: 1692, millicores: 125, type: vf, parentuid: "0000:03:00.0-0x56c0", vfindex: 7, profile: flex170_m8}]
`
	with := func(old, replacement string) string { return strings.Replace(classic, old, replacement, 1) }
	checkSchema(t, "GpuAllocationState", statesPath, map[string]verdict{
		"takes no spec":                    {},
		"takes Intel's v0.4.0 form":        {body: classic},
		"needs every field of a device":    {with(", ecc: true", ""), "ecc: Required"},
		"needs every field of a holding":   {with(", profile: flex170_m8", ""), "profile: Required"},
		"refuses over 1000 millicores":     {with("millicores: 125", "millicores: 1001"), "millicores"},
		"refuses an index beyond the VFs":  {with("vfindex: 7", "vfindex: 7, vfCount: 7"), "vfindex must be below vfCount"},
		"refuses a VF offer with no count": {with("ecc: true", "ecc: true, offers: [{name: a, mode: vf, memory: 1, millicores: 1}]"), "vfCount is for VF offers"},
		"refuses a structured status":      {with("status: Ready", "status: {state: Ready}"), "status"},
	})
}

func TestKubectlShowsColumnsByShortName(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), newNode(t, "flex-170")
	class := addClassParams(t, uniqueName("class"), "{shared: true, monitor: false}").ready()
	u.addParams("small", "{count: 2, type: vf, memory: 512, millicores: 50, className: "+class+"}").ready()
	stateTable := "NAME STATUS REASON HEALTHY SHARING SUMMARY AGE " + n.name + " Ready AsExpected True True GPUs: 1, prepared claims: 0 "
	for args, want := range map[string]string{
		"gpuclaim small -n " + u.namespace:              "NAME TYPE COUNT MEMORY MILLICORES CLASS READY AGE small vf 2 512 50 " + class + " True ",
		"gpuclass " + class:                             "NAME SHARED MONITOR READY AGE " + class + " true false True ",
		"gas " + n.name + " -n " + driverNamespace:      stateTable,
		"gpustate " + n.name + " -n " + driverNamespace: stateTable,
	} {
		table, err := shared.run(t.Context(), "", "kubectl", strings.Fields("get "+args)...)
		assert.NoError(t, err)
		if got := words(table); !strings.HasPrefix(got, want) {
			t.Errorf("kubectl get %s = %q, want it to start with %q", args, got, want)
		}
	}
}
