package migrate

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	mergeKey = "<<"
	// maxMerges ends a chain of merge keys that leads back to itself.
	maxMerges = 8
)

// kubectl reads YAML 1.1, in which these are not strings.
var oldBoolean = regexp.MustCompile(`^(?i:y|yes|n|no|on|off)$`)

func resolve(node *yaml.Node) *yaml.Node {
	if node != nil && node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// keyIndex returns -1 unless node is a mapping with that key of its own.
func keyIndex(node *yaml.Node, key string) int {
	for i := 0; node != nil && node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
		if node.Content[i].Value == key {
			return i
		}
	}
	return -1
}

// owner returns the mapping that gives a node its key: the node itself, or one that it merges.
func owner(node *yaml.Node, key string) *yaml.Node {
	level := []*yaml.Node{resolve(node)}
	for range maxMerges {
		var next []*yaml.Node
		for _, mapping := range level {
			if keyIndex(mapping, key) >= 0 {
				return mapping
			}
			if i := keyIndex(mapping, mergeKey); i >= 0 {
				merged := []*yaml.Node{resolve(mapping.Content[i+1])}
				if merged[0].Kind == yaml.SequenceNode {
					merged = merged[0].Content
				}
				for _, source := range merged {
					if !slices.Contains(next, resolve(source)) {
						next = append(next, resolve(source))
					}
				}
			}
		}
		level = next
	}
	return nil
}

// get returns nil for what is missing or null.
func get(node *yaml.Node, path ...string) *yaml.Node {
	for _, key := range path {
		if node = owner(node, key); node == nil {
			return nil
		}
		node = resolve(node.Content[keyIndex(node, key)+1])
	}
	if node != nil && node.ShortTag() == "!!null" {
		return nil
	}
	return node
}

func value(node *yaml.Node, path ...string) string {
	if node = get(node, path...); node == nil {
		return ""
	}
	return node.Value
}

func scalar(text string) *yaml.Node {
	node := &yaml.Node{}
	if node.SetString(text); oldBoolean.MatchString(text) {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}

func flag(on bool) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!bool", Value: strconv.FormatBool(on)}
}

func mapping() *yaml.Node { return &yaml.Node{Kind: yaml.MappingNode, Tag: "!!map"} }

// set keeps the place and the comments of a key that is there.
func set(node *yaml.Node, key string, to *yaml.Node) {
	if i := keyIndex(node, key); i < 0 {
		node.Content = append(node.Content, scalar(key), to)
	} else {
		if old := node.Content[i+1]; old.Kind == yaml.ScalarNode && to.Kind == yaml.ScalarNode {
			to.LineComment = old.LineComment
		} else if to.Style&yaml.FlowStyle != 0 || len(to.Content) == 0 {
			// The encoder prints a key's comment only if the value starts on the next line.
			comment(node, key, nonEmpty(node.Content[i].LineComment))
			node.Content[i].LineComment = ""
		}
		node.Content[i+1] = to
	}
}

// remove returns the comments that go with the keys.
func remove(node *yaml.Node, keys ...string) (comments []string) {
	for _, key := range keys {
		if i := keyIndex(node, key); i >= 0 {
			comments = append(comments, commentsIn(node.Content[i:i+2]...)...)
			node.Content = slices.Delete(node.Content, i, i+2)
		}
	}
	return comments
}

func commentsIn(nodes ...*yaml.Node) (comments []string) {
	for _, node := range nodes {
		comments = slices.Concat(comments, nonEmpty(node.HeadComment, node.LineComment), commentsIn(node.Content...), nonEmpty(node.FootComment))
	}
	return comments
}

func nonEmpty(texts ...string) []string {
	return slices.DeleteFunc(texts, func(text string) bool { return text == "" })
}

// comment puts comments above a mapping's key.
func comment(node *yaml.Node, key string, comments []string) {
	above := node.Content[keyIndex(node, key)]
	above.HeadComment = strings.Join(slices.Concat(nonEmpty(above.HeadComment), comments), "\n")
}

// clone copies a node that has no aliases.
func clone(node *yaml.Node) *yaml.Node {
	copied := *node
	copied.Content = nil
	for _, child := range node.Content {
		copied.Content = append(copied.Content, clone(child))
	}
	return &copied
}

// walk visits children first, and does not follow aliases.
func walk(node *yaml.Node, visit func(*yaml.Node)) {
	for _, child := range node.Content {
		walk(child, visit)
	}
	visit(node)
}

func uncomment(node *yaml.Node) { node.HeadComment, node.LineComment, node.FootComment = "", "", "" }

// expand writes out an alias or a merge key. Those before it must have been written out.
func expand(node *yaml.Node) {
	if node.Anchor = ""; node.Kind == yaml.AliasNode {
		copied := clone(node.Alias)
		walk(copied, uncomment)
		copied.HeadComment, copied.LineComment, copied.FootComment, copied.Line = node.HeadComment, node.LineComment, node.FootComment, node.Line
		// A block has no line of its own for a comment to end.
		if len(copied.Content) > 0 && copied.Style&yaml.FlowStyle == 0 {
			copied.Content[0].HeadComment, copied.LineComment = node.LineComment, ""
		}
		*node = *copied
	}
	at := keyIndex(node, mergeKey)
	if at < 0 {
		return
	}
	sources := []*yaml.Node{node.Content[at+1]}
	if sources[0].Kind == yaml.SequenceNode {
		sources = sources[0].Content
	}
	comments := remove(node, mergeKey)
	for _, source := range sources {
		walk(source, uncomment)
		for pair := range slices.Chunk(source.Content, 2) {
			if keyIndex(node, pair[0].Value) < 0 {
				node.Content, at = slices.Insert(node.Content, at, pair...), at+2
			}
		}
	}
	if len(node.Content) > 0 {
		comment(node, node.Content[0].Value, comments)
	}
}

// restyle avoids the forms that the encoder gets wrong.
func restyle(node *yaml.Node) {
	switch isBlock := node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0; {
	case node.Tag == "!!merge": // It would write the tag.
		node.Tag = ""
	case isBlock && strings.IndexAny(node.Value, "\n\t ") == 0: // It would drop a line, or misjudge the indentation.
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
	if node.Style = 0; node.Tag == "!!str" {
		node.Style = scalar(node.Value).Style
	}
}
