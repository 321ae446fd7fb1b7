package migrate

import (
	"crypto/rand"
	"errors"
	"strings"

	"go.yaml.in/yaml/v3"
)

// runNodes is about the most that the library encodes at once. It keeps 300 bytes for each node until
// the document ends, in one slice that it grows.
const runNodes = 5000

var errNoRoom = errors.New("no room")

// encoder writes a tree. It writes each long run of keys or items beforehand, and leaves a marker in its place.
type encoder struct {
	compactLists bool
	// room is how many bytes may still be written.
	room *int
	// runs has the text for each marker.
	runs map[string]string
}

// shrink replaces the long runs in a node. It returns how many nodes that had, and how many it still has.
func (e *encoder) shrink(node *yaml.Node) (had, has int, err error) {
	var markers []*yaml.Node
	start := 0
	for i, child := range node.Content {
		childHad, childHas, err := e.shrink(child)
		if err != nil {
			return 0, 0, err
		}
		had, has = had+childHad, has+childHas
		if has < runNodes || node.Kind == yaml.MappingNode && i%2 == 0 {
			continue
		}
		marker := scalar("run" + rand.Text())
		// As the run would start: with a dash, or with a key.
		written := "- " + marker.Value + "\n"
		markers = append(markers, marker)
		if node.Kind == yaml.MappingNode {
			markers, written = append(markers, marker), marker.Value+": "+marker.Value+"\n"
		}
		if e.runs[written], err = e.encode(&yaml.Node{Kind: node.Kind, Content: node.Content[start : i+1]}); err != nil {
			return 0, 0, err
		}
		start, has = i+1, 0
	}
	if markers != nil {
		node.Content = append(markers, node.Content[start:]...)
	}
	// Runs are lines, which have no place between brackets.
	if had >= runNodes {
		node.Style &^= yaml.FlowStyle
	}
	return had + 1, has + len(markers) + 1, nil
}

// encode writes a node, with the runs in place of their markers.
func (e *encoder) encode(node *yaml.Node) (string, error) {
	out := limitedText{room: e.room}
	library := yaml.NewEncoder(&out)
	library.SetIndent(2)
	if e.compactLists {
		library.CompactSeqIndent()
	}
	if err := errors.Join(library.Encode(node), library.Close()); err != nil {
		return "", err
	}
	text := out.text.String()
	if len(e.runs) == 0 {
		return text, nil
	}
	var filled strings.Builder
	for line := range strings.Lines(text) {
		for marker, run := range e.runs {
			if before, found := strings.CutSuffix(line, marker); found {
				*e.room -= len(before) * strings.Count(run, "\n")
				if *e.room < 0 {
					return "", errNoRoom
				}
				line = before + strings.TrimLeft(prefixLines(strings.Repeat(" ", len(before)), run), " ")
				delete(e.runs, marker)
				break
			}
		}
		filled.WriteString(line)
	}
	return filled.String(), nil
}

// limitedText takes what it is given out of room.
type limitedText struct {
	text strings.Builder
	room *int
}

func (l *limitedText) Write(data []byte) (int, error) {
	*l.room -= len(data)
	if *l.room < 0 {
		return 0, errNoRoom
	}
	return l.text.Write(data)
}
