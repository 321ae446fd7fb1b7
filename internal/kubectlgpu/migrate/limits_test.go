package migrate_test

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/kubectlgpu/migrate"
)

const (
	aPod    = "apiVersion: v1\nkind: Pod\nresourceClaims: [{name: a, source: {resourceClaimName: c}}]\n"
	aClaim  = "{apiVersion: resource.k8s.io/v1beta1, kind: ResourceClaim, metadata: {name: c, labels: {%s}}}"
	anEmpty = "---\n{apiVersion: v1, kind: A}\n"
)

// numbered repeats a text, with its number in place of each @.
func numbered(times int, text string) string {
	var out strings.Builder
	for i := range times {
		out.WriteString(strings.ReplaceAll(text, "@", fmt.Sprint(i)))
	}
	return out.String()
}

func once(text string) (migrate.Result, error) {
	return migrate.Migrate([]migrate.File{{Name: "a.yaml", Data: []byte(text)}})
}

func labelled(parameters, labels string) string {
	return strings.Replace(parameters, "name: p", "name: p, labels: {"+labels+"}", 1)
}

func TestPastALimitItIsNamed(t *testing.T) {
	bomb := "a0: &a0 {a: b}\n"
	for i := range 40 {
		bomb += fmt.Sprintf("a%d: &a%[1]d {<<: [*a%d, *a%[2]d]}\n", i+1, i)
	}
	uses := template("resourceClassName: intel-gpu, " + ref)
	deep := func(levels int, inner string) string {
		return `{"resourceClaims": [{"name": "a", "source": {"resourceClaimName": "c"}}], "a": ` + strings.Repeat(`{"a": `, levels) + inner + strings.Repeat("}", levels+1)
	}
	for name, c := range map[string]struct{ text, want string }{
		"a long string, often aliased":  {aPod + "a: &a " + strings.Repeat("x", 80_000) + "\nb: [" + strings.Repeat("*a, ", 20_000) + "]", "more than 32 MiB"},
		"aliases in many documents":     {strings.Repeat("---\na: &a "+strings.Repeat("x", 10_000)+"\nb: ["+strings.Repeat("*a, ", 100)+"]\n", 40), "more than 32 MiB"},
		"merges of merges":              {bomb, "more than 32 MiB"},
		"many aliases in a claim":       {fmt.Sprintf(aClaim, "a: &a ["+strings.Repeat("b,", 1000)+"], b: ["+strings.Repeat("*a,", 300)+"]"), "more than 250000 keys and values"},
		"large parameters, often named": {labelled(params(""), "a: "+strings.Repeat("x", 1<<20)) + strings.Repeat("\n---\n"+uses, 40), "more than 32 MiB"},
		"the same within a List":        {list(append(repeated(200, uses), labelled(params(""), numbered(1000, "a@: b,")))...), "more than 250000 keys and values"},
		"deep JSON":                     {deep(9000, "1"), "limit of 100 levels"},
		"a long flow sequence":          {"a: [" + strings.Repeat("0,", 400_000) + "]", "more than 300000 entries"},
		"the same as an item":           {list("{a: [" + strings.Repeat("0,", 400_000) + "]}"), "more than 300000 entries"},
		"a large object that changes":   {aPod + numbered(130_000, "a@: b\n"), "more than 250000 keys and values"},
		"empty documents":               {strings.Repeat("---\n", 500_001), "more than 500000 documents"},
		"empty items":                   {list(repeated(500_001, "{}")...), "more than 500000 documents"},
		"lines that get indented":       {deep(95, `"`+strings.Repeat(`a\n`, 400_000)+`"`), "larger than 64 MiB"},
		"anchors across a huge List":    {"kind: List\nitems:\n- &a {}\n" + strings.Repeat("- *a\n", 300_000), "items share anchors is 300000 entries"},
		"tags":                          {"%TAG ! tag:a\n---\na: !b c", "no use for %TAG"},
		"device plugins":                {strings.Repeat("---\n"+devicePlugin("sharedDevNum: 1")+"\n", 2000), "more than 64 KiB"},
		"rules":                         {numbered(257, "---\n"+devicePlugin("sharedDevNum: 1@")+"\n"), "more than 256 rules"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := once(c.text)
			assert.ErrorContains(t, err, c.want)
			assert.ErrorContains(t, err, "a.yaml:")
		})
	}
}

func TestAMapOfManyKeysIsConverted(t *testing.T) {
	got, err := once(fmt.Sprintf(aClaim, "<<: {"+numbered(100_000, "a@: b, ")+"}"))
	assert.NoError(t, err)
	assert.Equal(t, true, got.Manifests == "apiVersion: resource.k8s.io/v1\nkind: ResourceClaim\nmetadata:\n  name: c\n  labels:\n"+numbered(100_000, "    a@: b\n"))
}

func TestALargeObjectKeepsItsText(t *testing.T) {
	body := "a:\n  - - &x x\n" + numbered(6000, "    - *x # @\n") + "  - b:\n" +
		numbered(3000, "      # Above @.\n      c@: |+\n        d\n\n      e@: {f: g}\n") + "  - " + numbered(3000, "h@: i\n    ") + "j: k\nl: m\n"
	got, err := convert(t, aPod+body)
	assert.NoError(t, err)
	assert.Equal(t, true, got.Manifests == strings.Replace(aPod, "source: {resourceClaimName: c}", "resourceClaimName: c", 1)+body)
}

func TestWarningsAreBoundedAndNoneIsBuried(t *testing.T) {
	long := strings.Replace(claim("resourceClassName: intel-gpu"), "name: c", "name: "+strings.Repeat("c", 2000), 1)
	got, err := once(strings.Repeat(long+"\n---\n", 300) + resource("v1beta1", "ResourceSlice", ""))
	assert.NoError(t, err)
	assert.Equal(t, 101, len(got.Warnings))
	assert.Equal(t, true, strings.HasSuffix(got.Warnings[99], "(and 200 more like this)") && strings.Contains(got.Warnings[100], "ResourceSlice") && len(got.Warnings[0]) < 500)
}

// BenchmarkMigrate gives two ratios for each shape of input. "x-parse" is its time over that of only
// parsing the input. "growth" is the time for each byte over that at an eighth of the size: 1 is linear.
func BenchmarkMigrate(b *testing.B) {
	uses := template("resourceClassName: intel-gpu, " + ref)
	pair := strings.NewReplacer("name: c", "name: c@", "name: p", "name: p@").Replace(params("count: 1") + "\n---\n" + uses + "\n---\n")
	for name, input := range map[string]func(n int) string{
		"parameters and claims": func(n int) string { return numbered(n/4, pair) },
		"one name for all":      func(n int) string { return strings.Repeat(params("count: 1")+"\n---\n"+uses+"\n---\n", n/4) },
		"tiny documents":        func(n int) string { return strings.Repeat(anEmpty, n) },
		"one List":              func(n int) string { return list(repeated(n/2, requesting("v1beta1", "deviceClassName: k"))...) },
		"one map":               func(n int) string { return labelled(params(""), numbered(n, "a@: b,")) + "\n---\n" + uses },
		"one sequence":          func(n int) string { return aPod + "a: [" + strings.Repeat("b,", 2*n) + "]" },
		"merge keys":            func(n int) string { return fmt.Sprintf(aClaim, "<<: ["+numbered(n/2, "{a@: b},")+"]") },
		"comments":              func(n int) string { return devicePlugin("") + "\n---\n" + aPod + numbered(n, "a@: b # c\n") },
		"warnings": func(n int) string {
			return numbered(n/2, "---\n"+strings.Replace(claim("resourceClassName: intel-gpu"), "name: c", "name: c@", 1)+"\n")
		},
	} {
		b.Run(name, func(b *testing.B) {
			small, large := input(10_000), input(80_000)
			perByte := func(text string, work func(string) error) float64 {
				runtime.GC()
				start := time.Now()
				assert.NoError(b, work(text))
				return time.Since(start).Seconds() / float64(len(text))
			}
			run := func(text string) error { _, err := once(text); return err }
			var ofSmall, ofLarge, ofParser float64
			for b.Loop() {
				ofSmall, ofLarge, ofParser = ofSmall+perByte(small, run), ofLarge+perByte(large, run), ofParser+perByte(large, parseOnly)
			}
			b.ReportMetric(ofLarge/ofSmall, "growth")
			b.ReportMetric(ofLarge/ofParser, "x-parse")
		})
	}
}

func parseOnly(text string) error {
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		if err := decoder.Decode(new(yaml.Node)); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
