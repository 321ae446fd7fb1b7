package yamldoc_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/input/yamldoc"
)

func read(data string) (yamldoc.Measure, error) {
	text, err := yamldoc.Text([]byte(data))
	if err != nil {
		return yamldoc.Measure{}, err
	}
	document, err := yamldoc.Parse(text)
	if document == nil {
		return yamldoc.Measure{}, err
	}
	return yamldoc.Check(document.Content[0])
}

func TestRefusalsNameLineAndCause(t *testing.T) {
	const above = "a: 1\nb:\n  c: 1\n"
	for text, want := range map[string]string{
		above + "\td: 1\ne: 1": "line 4: this line is indented with a tab",
		"a:\n\tb: 1":           "line 2: this line is indented with a tab",
		"a: |\n  b\n\tc":       "line 3: this line is indented with a tab",
		"a:\u00a01\nb: 1":      "line 1: this line has a non-breaking space (U+00A0)",
		above + "  d:\u00a01\n\n  # Note.\n  e: 1": "line 4: this line has a non-breaking space",
		above + "\u00a0\u00a0d: 1":                 "line 4: this line has a non-breaking space",
		above + "  \u200bd: 1":                     "line 4: this line has an invisible character (U+200B)",
		above + "  “d”: 1":                         "line 4: this line has a curly quote",
		above + "  d: “e: f”":                      "line 4: this line has a curly quote",
		above + "  d：1\n  e: 1":                    "line 4: this line has a full-width colon",
		"a:\n– b: 1":                               "line 2: this line starts with –",
		above + "# caf\xe9":                        "line 4: byte 0xE9 is not UTF-8; the file may be in Windows-1252",
		"a\x00:\x00":                               "line 1: this line has a zero byte",
		above + "\x1b[0m":                          "line 4: this line has a terminal's colour codes",
		above + "\x1a":                             "line 4: this line has the control character U+001A",
		above + "  d: {{ .Values.d }}":             "line 4: this looks like a template",
		above + "{{- if .Values.d }}\nd: 1":        "line 4: this looks like a template",
		"{{- if .Values.d }}\nd: 1\n{{- end }}":    "line 1: this looks like a template",
		above + "  d: {{ .Values.d }}-e":           "line 4: this looks like a template",
		above + "{% if d %}\nd: 1":                 "line 4: this looks like a template",
		"```yaml\na: 1\n```":                       "line 1: this line is a Markdown code fence",
		above + "<<<<<<< HEAD\nd: 1":               "line 4: this line marks a merge conflict",
		"$ kubectl get pod -o yaml\na: 1":          "line 1: this line belongs to a shell command",
		"{\n// Note.\n\"a\": 1}":                   "line 2: neither YAML nor JSON has such comments",
		above + " d: 1\ne: 1":                      "line 4: this line does not fit the ones above",
		above + "    d: 1":                         "line 4: a colon here cannot end a key",
		above + "  d:1\n  e: 1":                    "line 4: a space is missing after the colon",
		"a:1\nb: 1":                                "line 1: a space is missing after the colon",
		above + "  d\n  e: 1":                      "line 4: this line is not of the form key: value",
		above + "  d: \"e\n  f: 1":                 "line 4: the quote that opens on this line",
		above + "  d: \"e\n  f: 1\n  g: \"h\"":     "line 4: the quote that opens on this line",
		"a: 'b\nc: 1\nd: 1":                        "line 1: the quote that opens on this line",
		above + "  d: [e, f\n  g: 1\n  h: 1":       "line 5: a comma or a closing ] is missing",
		"{\n\t\"a\": 1,\n\t\"b\": \"c\"\n\t\"d\": 1,\n\t\"e\": 1\n}": "line 4: a comma or a closing } is missing",
		"a: [":                    "line 1: a value or a closing bracket is missing",
		above + `  d: "C:\Users"`: "line 4: a backslash between double quotes",
		above + "  d: @e":         "line 4: a value here starts with a sign",
		above + "  d: *e\n  f: 1": "line 4: a value that starts with *",
		"# “Fine”.\na: '{{ fine }}' # ‘Fine’.\n b: 1": "line 3: this line does not fit",
		above + "  c: 2":                       `line 4: the key "c" is there twice`,
		"a: &a\n  b: *a":                       "line 2: the alias *a stands within its own anchor",
		"a:\n  <<: 1":                          "line 2: << merges keys",
		"a: 1\n---\nb: 1":                      "line 2: a second document",
		"a: 1\nb: " + nested(yamldoc.MaxDepth): "line 2: this nests deeper than the limit of " + fmt.Sprint(yamldoc.MaxDepth),
		"a: 1\nb: " + nested(20000):            "line 2: this nests deeper",
		"a: &a " + nested(99) + "\nb: [*a]":    "line 2: this nests deeper",
	} {
		if _, err := read(text); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %s", text, err, want)
		}
	}
}

func nested(levels int) string { return strings.Repeat("[", levels) + strings.Repeat("]", levels) }

func TestOnlyReadsFilesAsUsersSaveThem(t *testing.T) {
	for _, text := range []string{"a: é", "\ufeffa: é\r\n", "---\r---\ra: é\r...\r", "---\n\ufeffa: é\n---\n", "\xff\xfea\x00:\x00 \x00\xe9\x00"} {
		got, err := yamldoc.Only([]byte(text))
		assert.NoError(t, err)
		assert.Equal(t, "a: é\n", string(got))
	}
}

func TestCheckMeasuresAliasesWithoutWritingThemOut(t *testing.T) {
	small, err := read("a: &a [b, c]\nd: [*a, *a]")
	assert.NoError(t, err)
	assert.Equal(t, []int{13, 6}, []int{small.Whole.Nodes, small.Aliased.Nodes})
	text := "a0: &a0 b\n"
	for i := range 80 {
		text += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	large, err := read(text)
	assert.NoError(t, err)
	assert.Equal(t, yamldoc.Size{Nodes: 1 << 30, Bytes: 1 << 30}, large.Aliased)
}

func TestDoubtSparesProse(t *testing.T) {
	for text, want := range map[string]bool{
		"“1”": true, "\u00a0a": true, "a\u00a0": true, "name:\u00a0a": true,
		"it’s “so”": false, "10\u00a0km": false, `"“1”"`: false, "a-{{ b }}": false,
	} {
		document, err := yamldoc.Parse(text + "\n")
		assert.NoError(t, err)
		if got := yamldoc.Doubt(document.Content[0]); (got != "") != want {
			t.Errorf("%q: got %q", text, got)
		}
	}
}

func TestSplit(t *testing.T) {
	assert.Equal(t, []yamldoc.Document{
		{1, "{\"a\":\n\"/\"}\n", true}, {3, "{} \n", true}, {3, "{}\n", true}, {4, "--- # b\n---b: 1\n...\n", false}, {7, "%YAML 1.1\n---\n{c: 1}\n", false},
	}, slices.Collect(yamldoc.Split("{\"a\":\n\"\\/\"}\n{} {}\n--- # b\n---b: 1\n...\n%YAML 1.1\n---\n{c: 1}\n")))
}

func count(node *yaml.Node) int {
	sum := 1
	for _, child := range node.Content {
		sum += count(child)
	}
	return sum
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"a: [b, {c, d}]\ne:\n- - f\n? g\n", "a: 'b\n", "a:\n\tb"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		text, err := yamldoc.Text(data)
		var document *yaml.Node
		if err == nil {
			document, err = yamldoc.Parse(text)
		}
		if fault := (*yamldoc.Error)(nil); err != nil && (!errors.As(err, &fault) || fault.Line < 1) {
			t.Errorf("the error names no line: %v", err)
		}
		if document != nil && count(document) > 2+3*yamldoc.Entries(text) {
			t.Errorf("%d entries give %d nodes", yamldoc.Entries(text), count(document))
		}
	})
}
