package yamldoc

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	// MaxDepth limits how deep a document nests, with its aliases written out.
	MaxDepth   = 100
	depthCause = "this nests deeper than the limit of 100 levels"
	// nodeBytes stands for the punctuation and indentation around a value.
	nodeBytes = 8
	// huge is beyond every limit, and keeps sums from overflowing.
	huge = 1 << 30
)

// Size is what some nodes take when they are written out.
type Size struct{ Nodes, Bytes int }

// Plus adds sizes.
func (s Size) Plus(other Size) Size {
	return Size{min(huge-other.Nodes, s.Nodes) + other.Nodes, min(huge-other.Bytes, s.Bytes) + other.Bytes}
}

// Measure is what Check finds.
type Measure struct {
	// Whole includes Aliased, which is what the aliases stand for.
	Whole, Aliased Size
	// Shares is whether there is an alias or a merge key.
	Shares bool
}

// Check refuses what readers disagree on, what only looks like YAML, and what has no end. It takes
// time by the size of the text, whatever the aliases stand for.
func Check(root *yaml.Node) (Measure, error) {
	c := checker{anchors: map[*yaml.Node]extent{}}
	whole, err := c.check(root, 1)
	c.Whole = whole.Size
	return c.Measure, err
}

// IsMerge tells whether a key is <<.
func IsMerge(key *yaml.Node) bool { return key.Value == "<<" && key.Tag == "!!merge" }

// Resolve returns what an alias stands for, and any other node itself.
func Resolve(node *yaml.Node) *yaml.Node {
	if node != nil && node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// Merged returns what the value of a merge key merges, the strongest first.
func Merged(value *yaml.Node) []*yaml.Node {
	if list := Resolve(value); list.Kind == yaml.SequenceNode {
		return list.Content
	}
	return []*yaml.Node{value}
}

type extent struct {
	Size
	levels int
}

type checker struct {
	Measure
	// anchors has those that have ended.
	anchors map[*yaml.Node]extent
}

func (c *checker) check(node *yaml.Node, depth int) (extent, error) {
	own := extent{Size{1, nodeBytes + len(node.Value) + len(node.Tag)}, 1}
	if node.Kind == yaml.AliasNode {
		var ended bool
		own, ended = c.anchors[node.Alias]
		if !ended {
			return own, &Error{node.Line, fmt.Sprintf("the alias *%.64s stands within its own anchor, so it has no end", node.Value)}
		}
		c.Aliased, c.Shares = c.Aliased.Plus(own.Size), true
	}
	if depth+own.levels-1 > MaxDepth {
		return own, &Error{node.Line, depthCause}
	}
	for _, child := range node.Content {
		below, err := c.check(child, depth+1)
		if err != nil {
			return own, err
		}
		own = extent{own.Plus(below.Size), max(own.levels, below.levels+1)}
	}
	if node.Anchor != "" {
		c.anchors[node] = own
	}
	// Many merge keys could each name one long list. Such a size is refused anyway.
	if node.Kind == yaml.MappingNode && c.Aliased.Bytes < huge {
		return own, c.checkKeys(node)
	}
	return own, nil
}

func (c *checker) checkKeys(mapping *yaml.Node) error {
	seen := map[string]bool{}
	for i := 0; i < len(mapping.Content); i += 2 {
		key, line := Resolve(mapping.Content[i]), mapping.Content[i].Line
		switch {
		case key.Kind == yaml.MappingNode:
			return &Error{line, templateCause}
		case key.Kind != yaml.ScalarNode:
			return &Error{line, "a list stands where a key should; if it is text, put it in quotes"}
		case IsMerge(key):
			c.Shares = true
			for _, source := range Merged(mapping.Content[i+1]) {
				if Resolve(source).Kind != yaml.MappingNode {
					return &Error{line, "<< merges keys and their values, and what follows it has none"}
				}
			}
		case key.Style == 0 && !strings.Contains(key.Value, "{{") && Lookalike(key.Value) != "":
			return &Error{line, Lookalike(key.Value)}
		case seen[key.Value]:
			return &Error{line, fmt.Sprintf("the key %.64q is there twice; check the indentation, and whether a line with --- is missing", key.Value)}
		default:
			seen[key.Value] = true
		}
	}
	return nil
}
