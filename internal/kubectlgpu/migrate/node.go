package migrate

import (
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/intelgpudra/intel-gpu-dra/internal/input/yamldoc"
)

// kubectl reads YAML 1.1, in which these are not strings.
var oldBoolean = regexp.MustCompile(`^(?:[yYnN]|[yY]es|YES|[nN]o|NO|[oO]n|ON|[oO]ff|OFF)$`)

// keyIndex returns -1 unless node is a mapping with that key of its own.
func keyIndex(node *yaml.Node, key string) int {
	for i := 0; node != nil && node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
		if yamldoc.Resolve(node.Content[i]).Value == key {
			return i
		}
	}
	return -1
}

// pairs yields a mapping's own keys, with their values.
func pairs(node *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 0; node != nil && node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
			if !yield(node.Content[i], node.Content[i+1]) {
				return
			}
		}
	}
}

// elements returns nil unless a node is a sequence.
func elements(node *yaml.Node) []*yaml.Node {
	if node == nil || node.Kind != yaml.SequenceNode {
		return nil
	}
	return node.Content
}

// merged returns the mappings that a mapping merges, the strongest first.
func merged(node *yaml.Node) (sources []*yaml.Node) {
	for i := len(node.Content) - 2; node.Kind == yaml.MappingNode && i >= 0; i -= 2 {
		if yamldoc.IsMerge(node.Content[i]) {
			sources = append(sources, yamldoc.Merged(node.Content[i+1])...)
		}
	}
	return sources
}

// owner returns the mapping that gives a node its key: the node itself, or one that it merges.
func owner(node *yaml.Node, key string) *yaml.Node {
	node = yamldoc.Resolve(node)
	if node == nil || keyIndex(node, key) >= 0 {
		return node
	}
	for _, source := range merged(node) {
		if found := owner(source, key); found != nil {
			return found
		}
	}
	return nil
}

// get returns nil for what is missing or null.
func get(node *yaml.Node, path ...string) *yaml.Node {
	for _, key := range path {
		node = owner(node, key)
		if node == nil {
			return nil
		}
		node = yamldoc.Resolve(node.Content[keyIndex(node, key)+1])
	}
	if node != nil && node.ShortTag() == "!!null" {
		return nil
	}
	return node
}

// isOn reads a switch as kubectl does.
func isOn(node *yaml.Node) bool {
	return node != nil && slices.Contains([]string{"true", "y", "yes", "on"}, strings.ToLower(node.Value))
}

func value(node *yaml.Node, path ...string) string {
	node = get(node, path...)
	if node == nil {
		return ""
	}
	return node.Value
}

func scalar(text string) *yaml.Node {
	node := &yaml.Node{}
	node.SetString(text)
	if oldBoolean.MatchString(text) || text == "<<" {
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
		comments = append(comments, nonEmpty(node.HeadComment, node.LineComment)...)
		comments = append(comments, commentsIn(node.Content...)...)
		comments = append(comments, nonEmpty(node.FootComment)...)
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
	node.Anchor = ""
	if node.Kind == yaml.AliasNode {
		copied := clone(node.Alias)
		walk(copied, uncomment)
		copied.HeadComment, copied.LineComment, copied.FootComment, copied.Line = node.HeadComment, node.LineComment, node.FootComment, node.Line
		// A block has no line of its own for a comment to end.
		if len(copied.Content) > 0 && copied.Style&yaml.FlowStyle == 0 {
			copied.Content[0].HeadComment, copied.LineComment = node.LineComment, ""
		}
		*node = *copied
	}
	sources := merged(node)
	if len(sources) == 0 {
		return
	}
	has, content := map[string]bool{}, []*yaml.Node(nil)
	for key := range pairs(node) {
		has[key.Value] = true
	}
	var comments []string
	for key, own := range pairs(node) {
		if !yamldoc.IsMerge(key) {
			content = append(content, key, own)
			continue
		}
		comments = append(comments, commentsIn(key, own)...)
		for _, source := range sources {
			walk(source, uncomment)
			for key, theirs := range pairs(source) {
				if !has[key.Value] {
					has[key.Value], content = true, append(content, key, theirs)
				}
			}
		}
		sources = nil
	}
	node.Content = content
	if len(content) > 0 {
		comment(node, content[0].Value, comments)
	}
}
