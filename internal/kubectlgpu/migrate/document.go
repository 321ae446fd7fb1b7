package migrate

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var (
	// YAML allows neither marker at the start of a line within a document.
	startMarker = regexp.MustCompile(`^---(\s|$)`)
	endMarker   = regexp.MustCompile(`^\.\.\.(\s|$)`)
	errorLine   = regexp.MustCompile(`line (\d+): `)
	// The parser gives these no line, or that of the block's start.
	vagueError = regexp.MustCompile(`unknown anchor|control characters|UTF-8|expected key|expected '-'`)
	jsonEscape = regexp.MustCompile(`\\u[dD][89abAB]..\\u....|\\.`)
	// A dash that is no deeper than its key.
	compactList = regexp.MustCompile(`(?m)^( *)[^\s#-][^\n]*:[ \t]*(?:#.*)?\n( *)- `)
)

// document is one of a file's. It is printed as it was read, unless it has been changed.
type document struct {
	file string
	// line is that of the text's start, from 1.
	line int
	text string
	// root is nil if there is no content, or none any more.
	root    *yaml.Node
	changed bool
	isJSON  bool
	// head and foot are comments that stand around the content.
	head, foot []string
}

func read(file File) ([]*document, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), file.Data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.Name, err)
	}
	var documents []*document
	var text strings.Builder
	start, next, inPrologue := 1, 1, false
	flush := func() {
		if text.Len() > 0 {
			documents = append(documents, &document{file: file.Name, line: start, text: text.String()})
		}
		start = next
		text.Reset()
	}
	for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(decoded))) {
		// Directives belong to the document that follows them.
		isDirective := strings.HasPrefix(line, "%YAML") || strings.HasPrefix(line, "%TAG")
		if isDirective || startMarker.MatchString(line) {
			if !inPrologue {
				flush()
			}
			inPrologue = isDirective
		}
		text.WriteString(strings.TrimSuffix(line, "\n") + "\n")
		if next++; endMarker.MatchString(line) {
			flush()
		}
	}
	flush()
	for _, d := range documents {
		if err := d.parse(); err != nil {
			return nil, err
		}
	}
	return documents, nil
}

func (d *document) parse() error {
	if d.isJSON = json.Valid([]byte(d.text)); d.isJSON {
		d.text = jsonEscape.ReplaceAllStringFunc(d.text, unescape)
	}
	var top yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(d.text))
	err := decoder.Decode(&top)
	if errors.Is(err, io.EOF) {
		return nil
	}
	if err == nil {
		var more yaml.Node
		if err = decoder.Decode(&more); err == nil {
			return d.errorf(&more, "a second object starts here; put a line with --- before it")
		} else if errors.Is(err, io.EOF) {
			err = nil
		}
	}
	if err != nil {
		return d.locate(err)
	}
	if root := top.Content[0]; root.ShortTag() != "!!null" {
		d.root, d.head, d.foot = root, nonEmpty(top.HeadComment), nonEmpty(top.FootComment)
		return d.checkKeys(root)
	}
	return nil
}

// unescape resolves the two escapes of JSON that YAML readers lack: \/ and surrogate pairs.
func unescape(escape string) string {
	var text string
	if escape != `\/` && len(escape) == 2 || json.Unmarshal([]byte(`"`+escape+`"`), &text) != nil || strings.ContainsRune(text, '\ufffd') {
		return escape
	}
	return text
}

// expand writes out all aliases, so that a change to one object cannot reach another.
func (d *document) expand() error {
	hasAlias := false
	walk(d.root, func(node *yaml.Node) { hasAlias = hasAlias || node.Kind == yaml.AliasNode })
	if hasAlias {
		// The decoder refuses those that are circular or would grow too large.
		if err := d.root.Decode(new(any)); err != nil {
			return d.locate(err)
		}
		walk(d.root, expand)
	}
	return nil
}

// checkKeys refuses what readers disagree on, and what only Helm could read.
func (d *document) checkKeys(node *yaml.Node) error {
	seen := map[string]bool{}
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 {
			if child.Kind == yaml.MappingNode {
				return d.errorf(child, "this looks like a template; render it first, as with helm template")
			} else if seen[child.Value] && child.Value != mergeKey {
				return d.errorf(child, "the key %q is there twice; is a line with --- missing?", child.Value)
			}
			seen[child.Value] = true
		}
		if err := d.checkKeys(child); err != nil {
			return err
		}
	}
	return nil
}

// locate turns the line in one of the parser's errors into the file's.
func (d *document) locate(err error) error {
	message, line := strings.TrimPrefix(strings.TrimPrefix(err.Error(), "yaml: "), "unmarshal errors:\n  "), 1
	message, _, _ = strings.Cut(message, "\n")
	if match := errorLine.FindStringSubmatch(message); match != nil {
		line, _ = strconv.Atoi(match[1])
		message = strings.Replace(message, match[0], "", 1)
	}
	if vagueError.MatchString(message) && len(d.text) < 1<<20 {
		lines := strings.SplitAfter(d.text, "\n")
		if first := sort.Search(len(lines), func(n int) bool {
			err := yaml.Unmarshal([]byte(strings.Join(lines[:n], "")), new(yaml.Node))
			return err != nil && strings.HasSuffix(err.Error(), message)
		}); first < len(lines) {
			line = first
		}
	}
	return d.errorf(&yaml.Node{Line: line}, "%s", message)
}

func (d *document) at(node *yaml.Node) string {
	return fmt.Sprintf("%s:%d", d.file, d.line+max(1, node.Line)-1)
}

func (d *document) errorf(node *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("%s: %s", d.at(node), fmt.Sprintf(format, args...))
}

func (d *document) render() (string, error) {
	if !d.changed {
		return d.text, nil
	}
	var out strings.Builder
	if startMarker.MatchString(d.text) && d.root != nil {
		out.WriteString("---\n")
	}
	if d.root == nil {
		return strings.Join(append(slices.Concat(d.head, d.foot), ""), "\n"), nil
	}
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if slices.ContainsFunc(compactList.FindAllStringSubmatch(d.text, -1), func(match []string) bool { return match[1] == match[2] }) {
		encoder.CompactSeqIndent()
	}
	if d.isJSON {
		walk(d.root, plain)
	}
	walk(d.root, restyle)
	top := &yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{d.root}, HeadComment: strings.Join(d.head, "\n"), FootComment: strings.Join(d.foot, "\n")}
	if err := errors.Join(encoder.Encode(top), encoder.Close()); err != nil {
		return "", d.errorf(d.root, "%v", err)
	}
	// An edit can remove an anchor that something else refers to.
	if err := (&document{file: d.file, text: out.String()}).parse(); err != nil {
		return "", d.errorf(d.root, "the result would not be valid; write this document without anchors")
	}
	return out.String(), nil
}

// join puts a marker only where a document would otherwise run into the one before.
func join(documents []*document) (string, error) {
	var out strings.Builder
	open := false
	for _, d := range documents {
		text, err := d.render()
		if err != nil {
			return "", err
		}
		switch {
		case open && strings.HasPrefix(text, "%"):
			out.WriteString("...\n")
		case out.Len() > 0 && text != "" && !startMarker.MatchString(text) && !strings.HasPrefix(text, "%") && (d.root != nil || d.changed || d.line == 1):
			out.WriteString("---\n")
		}
		out.WriteString(text)
		if text != "" {
			open = !endMarker.MatchString(text[strings.LastIndex(text[:len(text)-1], "\n")+1:])
		}
	}
	// kubectl takes what starts with a brace for JSON.
	if text := out.String(); strings.HasPrefix(strings.TrimSpace(text), "{") && !json.Valid([]byte(text)) {
		return "---\n" + text, nil
	}
	return out.String(), nil
}
