package migrate

import (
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
	node.SetString(text)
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

// clone copies a node for use in another document.
func clone(node *yaml.Node) *yaml.Node {
	copied := *node
	copied.Anchor, copied.Content = "", nil
	for _, child := range node.Content {
		// Parameters have no depth, so an alias can only stand for a value or a few.
		if child.Kind == yaml.AliasNode && !slices.ContainsFunc(child.Alias.Content, func(n *yaml.Node) bool { return n.Kind != yaml.ScalarNode }) {
			child = child.Alias
		}
		copied.Content = append(copied.Content, clone(child))
	}
	return &copied
}

// plainMerges keeps the encoder from writing each merge key with its tag.
func plainMerges(node *yaml.Node) {
	if node.Tag == "!!merge" {
		node.Tag = ""
	}
	for _, child := range node.Content {
		plainMerges(child)
	}
}
