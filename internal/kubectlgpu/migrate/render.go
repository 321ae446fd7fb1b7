package migrate

import (
	"encoding/json"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/intelgpudra/intel-gpu-dra/internal/input/yamldoc"
)

// render uses up a tree to write it, and takes the size out of room.
func (t *tree) render(room *int) (string, error) {
	if t.root == nil {
		return strings.Join(append(slices.Concat(t.head, t.foot), ""), "\n"), nil
	}
	if err := t.checkNodes(); err != nil {
		return "", err
	}
	e := encoder{compactLists: hasCompactList(t.root), room: room, runs: map[string]string{}}
	if t.isJSON {
		walk(t.root, plain)
	}
	walk(t.root, restyle)
	top := &yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{t.root}, HeadComment: strings.Join(t.head, "\n"), FootComment: strings.Join(t.foot, "\n")}
	var text string
	_, _, err := e.shrink(t.root)
	if err == nil {
		text, err = e.encode(top)
	}
	// An edit can remove an anchor that something else refers to, and the encoder can misplace a comment.
	if err == nil && strings.ContainsAny(text, "*#") {
		_, err = yamldoc.Parse(text)
	}
	switch {
	case *room < 0:
		return "", t.errorf("with this, the result is larger than %d MiB, which is the limit", maxOutput>>20)
	case err != nil || len(e.runs) > 0:
		return "", t.errorf("the result would not be valid; write this document without anchors, and without comments between brackets")
	case yamldoc.HasMarker(t.text, "---"):
		return "---\n" + text, nil
	}
	return text, nil
}

// hasCompactList tells whether a dash is no deeper than its key.
func hasCompactList(root *yaml.Node) (found bool) {
	walk(root, func(node *yaml.Node) {
		for i := 1; node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
			list := node.Content[i]
			found = found || list.Kind == yaml.SequenceNode && list.Style == 0 && list.Column > 0 && list.Column == node.Content[i-1].Column
		}
	})
	return found
}

// restyle avoids the forms that the encoder gets wrong.
func restyle(node *yaml.Node) {
	switch isBlock := node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0; {
	case node.Tag == "!!merge": // It would write the tag.
		node.Tag = ""
	case (isBlock || strings.Contains(node.Value, "\n")) && strings.IndexAny(node.Value, "\n\t ") == 0: // It would drop a line, or misjudge the indentation.
		node.Style = yaml.DoubleQuotedStyle
	case strings.ContainsAny(node.Value, "\u2028\u2029"): // It would start lines that prefixLines does not see.
		node.Style = yaml.DoubleQuotedStyle
	case isBlock: // It would add line breaks to folded text.
		node.Style = yaml.LiteralStyle
	case node.Style&yaml.FlowStyle != 0: // It would turn a missing value into ''.
		for _, child := range node.Content {
			if child.Tag == "!!null" {
				child.Value = "null"
			}
		}
	}
}

// plain gives a node of JSON the look of YAML.
func plain(node *yaml.Node) {
	node.Style = 0
	if node.Tag == "!!str" {
		node.Style = scalar(node.Value).Style
	}
}

func (p *piece) output() string {
	if p.changed {
		return p.rewritten
	}
	return p.text
}

// join puts a marker only where a document would otherwise run into the one before.
func join(documents []*document) string {
	var out strings.Builder
	size := 0
	for _, d := range documents {
		size += len(d.output()) + len("---\n")
	}
	out.Grow(size)
	open := false
	for _, d := range documents {
		text := d.output()
		switch {
		case text == "":
			continue
		case strings.HasPrefix(text, "%"):
			if open {
				out.WriteString("...\n")
			}
		case out.Len() > 0 && !yamldoc.HasMarker(text, "---") && (d.hasContent || d.changed || d.line == 1):
			out.WriteString("---\n")
		}
		out.WriteString(text)
		open = !yamldoc.HasMarker(text[strings.LastIndex(text[:len(text)-1], "\n")+1:], "...")
	}
	// kubectl takes what starts with a brace for JSON.
	if text := out.String(); strings.HasPrefix(strings.TrimSpace(text), "{") && !json.Valid([]byte(text)) {
		return "---\n" + text
	}
	return out.String()
}
