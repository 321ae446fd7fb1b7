package migrate_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
)

// listForms writes items in each of the ways in which tools print a List.
func listForms(t testing.TB, items ...string) map[string]string {
	flow := "---\n{\n  apiVersion: v1,\n  items: [ # It's all, [really.\n    " + strings.Join(items, ",\n    ") + ",\n  ],\n  kind: List,\n}\n"
	compact, err := yaml.YAMLToJSON([]byte(flow))
	assert.NoError(t, err)
	indented, err := json.MarshalIndent(json.RawMessage(compact), "", "\t")
	assert.NoError(t, err)
	block, err := yaml.JSONToYAML(compact)
	assert.NoError(t, err)
	return map[string]string{
		"flow": flow, "JSON": string(indented) + "\n", "JSON on one line": string(compact) + "\n", "block": string(block),
		"indented block": "# All.\n" + regexp.MustCompile(`(?m)^[- ]`).ReplaceAllString(strings.Replace(string(block), "items:", "items: # Many.\n\n# First.", 1), "  $0"),
	}
}

const awkward = `{apiVersion: v1, kind: ConfigMap, metadata: {name: it's}, data: {a: "x\", ]\n- y\n\n", b: 'it''s, }', items: "[", c: a#b}}`

func TestALongListGivesWhatAShortOneDoes(t *testing.T) {
	var items, want []string
	for i := range 250 {
		named := strings.NewReplacer("name: c", fmt.Sprint("name: c", i), "name: p", fmt.Sprint("name: p", i)).Replace
		items = append(items, named(template("resourceClassName: intel-gpu, "+ref)), awkward, named(params("count: 2")), requesting("v1beta1", "deviceClassName: k"))
		want = append(want, named(result("count: 2")), awkward, requesting("v1", "exactly: {deviceClassName: k}"))
	}
	for form, text := range listForms(t, items...) {
		t.Run(form, meaning{[]string{text}, []string{list(want...)}, ""}.check)
	}
}

func TestALongListThatNeedsNoChangeIsPrintedAsItWas(t *testing.T) {
	for form, text := range listForms(t, repeated(1500, awkward)...) {
		got, err := convert(t, text)
		if err != nil || got.Manifests != text {
			t.Errorf("%s: error %v, or the text has changed", form, err)
		}
	}
}

func TestALongListNamesTheLineOfAFault(t *testing.T) {
	for form, text := range listForms(t, append(repeated(1500, awkward), requesting("v1beta1", "cuont: 1"))...) {
		t.Run(form, func(t *testing.T) {
			before, _, _ := strings.Cut(text, "cuont")
			_, err := convert(t, text)
			assert.ErrorContains(t, err, fmt.Sprintf("a.yaml:%d: ResourceClaim c has no field cuont", 1+strings.Count(before, "\n")))
		})
	}
}

func TestOtherLongLists(t *testing.T) {
	old, current := requesting("v1beta1", "deviceClassName: k"), requesting("v1", "exactly: {deviceClassName: k}")
	generated := strings.Replace(old, "name: c", "ownerReferences: [{kind: Pod}]", 1)
	nested := "{apiVersion: example.com/v1, kind: A, spec: {items: [" + strings.Join(repeated(1000, old), ", ") + "]}}"
	for name, c := range map[string]meaning{
		"typed":              {[]string{"apiVersion: resource.k8s.io/v1beta1\nkind: ResourceClaimList\nitems: [" + strings.Join(repeated(1500, untyped), ",") + "]"}, []string{list(repeated(1500, current)...)}, ""},
		"with nothing left":  {[]string{list(repeated(1000, generated)...)}, []string{list()}, "(and 900 more like this)"},
		"with shared anchor": {[]string{list(append([]string{"&a " + old}, repeated(1000, old+", *a")...)...)}, []string{list(repeated(2001, current)...)}, ""},
		"items of no List":   {[]string{nested}, []string{nested}, ""},
	} {
		t.Run(name, c.check)
	}
}

func repeated(times int, text string) []string { return slices.Repeat([]string{text}, times) }
