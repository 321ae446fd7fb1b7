package migrate_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/kubectlgpu/migrate"
)

func load(t testing.TB, name string) string {
	data, err := os.ReadFile("testdata/" + name)
	assert.NoError(t, err)
	return string(data)
}

// convert also shows that the result is final.
func convert(t *testing.T, texts ...string) (migrate.Result, error) {
	t.Helper()
	var files []migrate.File
	for i, text := range texts {
		files = append(files, migrate.File{Name: string(rune('a'+i)) + ".yaml", Data: []byte(text)})
	}
	result, err := migrate.Migrate(files)
	if err == nil {
		again, err := migrate.Migrate([]migrate.File{{Name: "result", Data: []byte(result.Manifests)}})
		if diff := cmp.Diff(result.Manifests, again.Manifests); diff != "" || err != nil {
			t.Errorf("a second run gives error %v, and changes: %s", err, diff)
		}
	}
	return result, err
}

func TestAFileAsUsersSaveIt(t *testing.T) {
	t.Run("classic", func(t *testing.T) {
		checkAsSaved(t, load(t, "classic.yaml"), load(t, "migrated.yaml"), "a.yaml:63: ResourceClaim preview: allocationMode Immediate")
	})
	t.Run("newer", func(t *testing.T) {
		checkAsSaved(t, load(t, "newer.yaml"), load(t, "newer-migrated.yaml"),
			"a.yaml:10: DeviceClass flex: suitableNodes", "a.yaml:19: ResourceClaimTemplate pair: controller",
			"a.yaml:44: ResourceClaimTemplate watch: for adminAccess", "a.yaml:95: GpuDevicePlugin cards: replaced by Helm values", "a.yaml:99: GpuDevicePlugin cards: spec.image")
	})
}

func checkAsSaved(t *testing.T, clean, want string, warnings ...string) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, text := range map[string]string{
		"clean": clean, "CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "BOM": "\ufeff" + clean, "UTF-16": utf16, "no last newline": strings.TrimSpace(clean),
		"CR": strings.ReplaceAll(clean, "\n", "\r"), "joined with cat": strings.ReplaceAll(clean, "---\n", "---\n\ufeff"),
	} {
		result, err := convert(t, text)
		if diff := cmp.Diff(want, result.Manifests); diff != "" || err != nil {
			t.Errorf("%s: error %v: %s", name, err, diff)
		}
		if !slices.EqualFunc(result.Warnings, warnings, strings.HasPrefix) {
			t.Errorf("%s: the warnings are %q", name, result.Warnings)
		}
	}
}

const (
	ours    = "apiVersion: gpu.resource.intel.com/v1alpha2, "
	classic = "apiVersion: resource.k8s.io/v1alpha2, "
	ref     = "parametersRef: {apiGroup: gpu.resource.intel.com/v1alpha2, kind: GpuClaimParameters, name: p}"
)

func params(spec string) string {
	return "{" + ours + "kind: GpuClaimParameters, metadata: {name: p}, spec: {" + spec + "}}"
}

func template(spec string) string {
	return "{" + classic + "kind: ResourceClaimTemplate, metadata: {name: c}, spec: {spec: {" + spec + "}}}"
}

func claim(spec string) string {
	return "{" + classic + "kind: ResourceClaim, metadata: {name: c}, spec: {" + spec + "}}"
}

func class(fields string) string {
	return "{" + classic + "kind: ResourceClass, metadata: {name: k}, " + fields + "}"
}

func result(spec string) string {
	return "{" + ours + "kind: GpuClaimParameters, metadata: {name: c}, spec: {" + spec + "}}"
}

func objects(t *testing.T, text string) (all []map[string]any) {
	t.Helper()
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var object map[string]any
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			return all
		} else if err != nil {
			t.Fatalf("%v in\n%s", err, text)
		} else if object != nil {
			all = append(all, object)
		}
	}
}

func TestMeaning(t *testing.T) {
	const exclusive, shared = "resourceClassName: intel-gpu, " + ref, "resourceClassName: intel-gpu-shared, " + ref
	const other = "apiVersion: v1\nkind: A\n"
	const scripts = other + "args:\n- >\n  a\n    b\n\n  c\n- >+\n  d\n\n- |\n\n  e\nenv: {a: }\n"
	foreign := claim("resourceClassName: nic")
	pod := func(entry string) string { return "{containers: [], resourceClaims: [{name: a, " + entry + "}]}" }
	nested := func(spec string) string {
		return "{apiVersion: batch/v1, kind: CronJob, spec: {jobTemplate: {spec: {template: {spec: " + spec + "}}}}}"
	}
	for name, c := range map[string]meaning{
		"no parameters are one whole GPU":   {[]string{template("resourceClassName: intel-gpu")}, []string{result("count: 1")}, ""},
		"parameters come from a later file": {[]string{template(exclusive), params("count: 2, type: gpu, memory: 512")}, []string{result("count: 2, type: gpu, memory: 512")}, ""},
		"a share without millicores":        {[]string{params("count: 1, memory: 512"), template(shared)}, []string{result("count: 1, memory: 512, className: gpu-shared.intel.com")}, ""},
		"a VF of the shared class":          {[]string{params("count: 1, type: VF, memory: 512"), template(shared)}, []string{result("count: 1, type: vf, memory: 512")}, ""},
		"any of the shared class":           {[]string{params("count: 1, type: any, memory: 512"), template(shared)}, []string{result("count: 1, type: any, memory: 512, className: intel-gpu-shared")}, "an admin must apply"},
		"a monitor":                         {[]string{template("resourceClassName: intel-gpu-monitor")}, []string{result("count: 1, className: gpu-monitor.intel.com")}, "admin-access"},
		"a template gives no claim":         {[]string{params("count: 1, shareable: true"), template(exclusive)}, []string{result("count: 1, shareable: false")}, ""},
		"a claim for one pod at a time":     {[]string{claim("resourceClassName: intel-gpu")}, []string{result("count: 1, shareable: true")}, "take turns"},
		"a VF of no size":                   {[]string{params("count: 1, type: vf"), template(exclusive)}, []string{result("count: 1, type: vf")}, "default size"},
		"too many devices":                  {[]string{params("count: 33"), template(exclusive)}, []string{result("count: 33")}, "split it"},
		"millicores of a whole GPU":         {[]string{params("count: 1, millicores: 5"), template(exclusive)}, []string{result("count: 1, millicores: 5")}, "refused millicores"},
		"a class that is elsewhere":         {[]string{params("count: 1"), template("resourceClassName: k, " + ref)}, []string{result("count: 1, className: k")}, "not in the input"},
		"parameters that nothing names":     {[]string{params("count: 1")}, []string{params("count: 1")}, ""},
		"another driver's claim":            {[]string{foreign}, []string{foreign}, "left as it is"},
		"a class for some nodes": {
			[]string{class("driverName: gpu.resource.intel.com, suitableNodes: {nodeSelectorTerms: []}")},
			[]string{"{" + ours + "kind: GpuClassParameters, metadata: {name: k}, spec: {shared: false}}"}, "suitableNodes",
		},
		"a List": {
			[]string{"{kind: List, items: [" + params("count: 2") + ", " + template(exclusive) + "]}"}, []string{"{kind: List, items: [" + result("count: 2") + "]}"}, "",
		},
		"a pod at any depth": {[]string{nested(pod("source: {resourceClaimName: c}"))}, []string{nested(pod("resourceClaimName: c"))}, ""},
		"anchors": {
			[]string{other + "a: &pod " + pod("source: {resourceClaimName: c}") + "\nb: {<<: *pod, x: 1}"}, []string{other + "a: &pod " + pod("resourceClaimName: c") + "\nb: {<<: *pod, x: 1}"}, "",
		},
		"anchors between items": {
			[]string{"kind: List\nitems:\n- &a " + template("resourceClassName: intel-gpu-shared") + "\n- {<<: *a, metadata: {name: d}}"},
			[]string{"{kind: List, items: [" + result("count: 1, className: gpu-shared.intel.com") + ", " + strings.Replace(result("count: 1, className: gpu-shared.intel.com"), "name: c", "name: d", 1) + "]}"}, "",
		},
		"an anchor in parameters that go": {
			[]string{"{kind: List, items: [" + params("count: &n 2") + ", " + template(exclusive) + ", {apiVersion: v1, kind: A, replicas: *n}]}"}, []string{"{kind: List, items: [" + result("count: 2") + ", {apiVersion: v1, kind: A, replicas: 2}]}"}, "",
		},
		"merges are read depth first": {
			[]string{params("<<: [{<<: {count: 2}}, {count: 3, memory: 8}], memory: 16"), template(exclusive)}, []string{result("count: 2, memory: 16")}, "",
		},
		"a switch of YAML 1.1": {[]string{params("count: 1, shareable: Yes"), template(exclusive)}, []string{result("count: 1, shareable: false")}, ""},
		"a List in a List": {
			[]string{"{kind: List, items: [{kind: List, items: [" + template(exclusive) + "]}, " + params("count: 2") + "]}"},
			[]string{"{kind: List, items: [{kind: List, items: [" + result("count: 2") + "]}]}"}, "",
		},
		"a pod's scripts":             {[]string{scripts + "spec: " + pod("source: {resourceClaimName: c}")}, []string{scripts + "spec: " + pod("resourceClaimName: c")}, ""},
		"escapes of JSON":             {[]string{`{"a": "\/ \\/ \ud83d\ude00"}`}, []string{`a: "/ \\/ \U0001F600"`}, "lacks apiVersion or kind"},
		"an older version":            {[]string{"apiVersion: resource.k8s.io/v1alpha1\nkind: ResourceClaim"}, []string{"apiVersion: resource.k8s.io/v1alpha1\nkind: ResourceClaim"}, "migrate again"},
		"empty documents and markers": {[]string{"---\n---\n# note\n---\na: 1\n...\n", "", "%YAML 1.1\n---\nb: 2", "c: 3"}, []string{"a: 1", "b: 2", "c: 3"}, "b.yaml:1: this file has no objects"},
	} {
		t.Run(name, c.check)
	}
}

// meaning is the objects that files give, and a part of the warnings, or "" for none.
type meaning struct {
	files, want []string
	warning     string
}

func (c meaning) check(t *testing.T) {
	got, err := convert(t, c.files...)
	assert.NoError(t, err)
	assert.Equal(t, objects(t, strings.Join(c.want, "\n---\n")), objects(t, got.Manifests))
	if warnings := strings.Join(got.Warnings, "\n"); !strings.Contains(warnings, c.warning) || (c.warning == "") != (warnings == "") {
		t.Errorf("the warnings are %q, want %q", warnings, c.warning)
	}
}

func TestText(t *testing.T) {
	uses := template("resourceClassName: intel-gpu, " + ref)
	for want, files := range map[string][]string{
		`{gpu: "yes"}`:                    {uses, strings.Replace(params("count: 1"), "name: p", `name: p, labels: {gpu: "yes"}`, 1)},
		"namespace: c # Beside an alias.": {"apiVersion: resource.k8s.io/v1alpha2\nkind: ResourceClaim\nmetadata:\n  name: &a c\n  namespace: *a # Beside an alias.\nspec: {resourceClassName: intel-gpu}"},
		"# Of the second.":                {uses, params("count: 1"), params("count: 1 # Of the second.\n")},
		"# Beside spec.":                  {"apiVersion: resource.k8s.io/v1alpha2\nkind: ResourceClaim\nmetadata: {name: c}\nspec: # Beside spec.\n  resourceClassName: intel-gpu\n  " + ref, params("count: 1")},
		"resourceClaims:\n  - name: \"on\"\n    resourceClaimName: \"1\"\n": {`{"resourceClaims": [{"name": "on", "source": {"resourceClaimName": "1"}}]}`},
		"---\n{\"a\": 1}\n---\nb: 2\n":                                      {`{"a": 1}`, "b: 2"},
	} {
		if got, err := convert(t, files...); err != nil || !strings.Contains(got.Manifests, want) {
			t.Errorf("got error %v, and no %q in\n%s", err, want, got.Manifests)
		}
	}
}

func TestOneNameInManyNamespaces(t *testing.T) {
	const namespaces = 2000
	var in strings.Builder
	for i := range namespaces {
		pair := "---\n" + params("count: 1, memory: "+strconv.Itoa(8+i)) + "\n---\n" + template("resourceClassName: intel-gpu, "+ref) + "\n"
		in.WriteString(strings.ReplaceAll(pair, "metadata: {", "metadata: {namespace: n"+strconv.Itoa(8+i)+", "))
	}
	got, err := convert(t, in.String())
	all := objects(t, got.Manifests)
	if err != nil || len(all) != namespaces {
		t.Fatalf("got %d objects and error %v", len(all), err)
	}
	for i, object := range all {
		if diff := cmp.Diff(map[string]any{"count": 1, "memory": 8 + i}, object["spec"]); diff != "" {
			t.Fatal(diff)
		}
	}
}

func TestRefusalsNameFileAndLine(t *testing.T) {
	uses := template("resourceClassName: intel-gpu, " + ref)
	selects := func(name string) string {
		return strings.Replace(params("deviceSelector: [{type: gpu, name: "+name+"}]"), "Claim", "Class", 1)
	}
	for want, files := range map[string][]string{
		"b.yaml:4: a colon here cannot end a key":                           {"a: 1", "a: 1\n---\nb: 1\nc: d: e"},
		"a.yaml:2: ResourceClaimTemplate c needs GpuClaimParameters p":      {"\n" + uses},
		`b.yaml:1: memory is "2Gi"; it must be a whole number of MiB`:       {uses, params("count: 1, memory: 2Gi")},
		`b.yaml:1: the key "Memory" must be written memory`:                 {uses, params("count: 1, Memory: 2")},
		`b.yaml:1: spec.type is "tile"`:                                     {uses, params("count: 1, type: tile")},
		"a.yaml:1: ResourceClaimTemplate c could mean":                      {uses, params("count: 1"), params("count: 2")},
		"b.yaml:1: ResourceClaim c and ResourceClaimTemplate c at a.yaml:1": {template("resourceClassName: intel-gpu"), claim("resourceClassName: intel-gpu-shared")},
		"a.yaml:1: ResourceClaim c has no resourceClassName":                {claim("")},
		`a.yaml:3: the key "kind" is there twice`:                           {"kind: Pod\nspec: {}\nkind: Pod"},
		"a.yaml:2: this looks like a template":                              {"kind: Pod\nname: {{ .Values.name }}"},
		"a.yaml:1: this is not a Kubernetes object":                         {"Dear reader"},
		"a.yaml:4: Pod has a claim written into the pod":                    {"kind: Pod\nresourceClaims:\n- name: a\n  claim: {template: {}}"},
		"b.yaml:1: spec.memory is 4; it must be":                            {uses, params("count: 1, memory: 4")},
		`b.yaml:1: count is "1.5"; it must be`:                              {uses, params("count: 1.5")},
		"b.yaml:1: spec.type is vf, and the monitor class":                  {template("resourceClassName: intel-gpu-monitor, " + ref), params("count: 1, type: vf")},
		"a.yaml:5: this line does not fit":                                  {"a: 1\nb:\n  c: 1\n  d: 1\n e: 1\nf: 1"},
		"a.yaml:2: a value that starts with *":                              {"a: 1\nb: *c\nd: 1"},
		"a.yaml:1: the alias *a stands within its own":                      {params("count: &a [*a]")},
		"a.yaml:1: ResourceClass k could mean": {
			class("driverName: gpu.resource.intel.com, " + strings.Replace(ref, "Claim", "Class", 1)), selects("a"), selects("b"),
		},
		"a.yaml:4: the source of claim a": {"kind: Pod\nresourceClaims:\n- name: a\n  source: {}"},
	} {
		if _, err := convert(t, files...); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func FuzzMigrate(f *testing.F) {
	for _, seed := range []string{load(f, "classic.yaml"), load(f, "newer.yaml"), "a: &a {<<: *a}", params("count: 1") + "\n---\n" + claim("resourceClassName: intel-gpu, "+ref), "--- # a\n...\n# b\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		// A second mark would be taken for the first of the result.
		if bytes.Count(data, []byte("\ufeff")) == 0 && !bytes.ContainsAny(data[:min(1, len(data))], "\xfe\xff") {
			if _, err := convert(t, string(data)); err != nil && !strings.HasPrefix(err.Error(), "a.yaml:") {
				t.Errorf("the error names no place: %v", err)
			}
		}
	})
}
