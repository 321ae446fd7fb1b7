package migrate

import (
	"encoding/binary"

	"go.yaml.in/yaml/v3"
)

// pack appends a node that has no aliases. It takes a tenth of the node's memory, and unlike YAML it
// keeps each comment exactly where it was.
func pack(to []byte, node *yaml.Node) []byte {
	to = append(to, byte(node.Kind), byte(node.Style))
	for _, text := range texts(node) {
		to = append(binary.AppendUvarint(to, uint64(len(*text))), *text...)
	}
	to = binary.AppendUvarint(to, uint64(len(node.Content)))
	for _, child := range node.Content {
		to = pack(to, child)
	}
	return to
}

// unpack returns the first node that was packed, and what follows it.
func unpack(data []byte) (*yaml.Node, []byte) {
	node := &yaml.Node{Kind: yaml.Kind(data[0]), Style: yaml.Style(data[1])}
	data = data[2:]
	for _, text := range texts(node) {
		length, n := binary.Uvarint(data)
		*text, data = string(data[n:][:length]), data[n:][length:]
	}
	children, n := binary.Uvarint(data)
	node.Content, data = make([]*yaml.Node, children), data[n:]
	for i := range node.Content {
		node.Content[i], data = unpack(data)
	}
	return node, data
}

func texts(node *yaml.Node) [5]*string {
	return [...]*string{&node.Tag, &node.Value, &node.HeadComment, &node.LineComment, &node.FootComment}
}
