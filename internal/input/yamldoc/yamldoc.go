// Package yamldoc reads YAML as users save it. What it refuses, it refuses with a line and a cause in
// their words.
package yamldoc

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Error is a fault in a text.
type Error struct {
	// Line counts from 1.
	Line  int
	Cause string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Cause) }

// Only returns the one document in a stream that is not empty, or nil if all are. The usual decoders
// drop all but the first without a word.
func Only(data []byte) ([]byte, error) {
	text, err := Text(data)
	if err != nil {
		return nil, err
	}
	document, err := Parse(text)
	if document == nil {
		return nil, err
	}
	return yaml.Marshal(document)
}

// Parse returns the one document in a Text that is not empty, or nil if all are.
func Parse(text string) (*yaml.Node, error) {
	reader := &lineReader{rest: text}
	documents, err := decode(reader)
	switch {
	case err != nil:
		return nil, explain(text, len(text)-len(reader.rest), err)
	case len(documents) > 1:
		return nil, &Error{documents[1].Line, "a second document starts here, and the file can hold only one"}
	case len(documents) == 0:
		return nil, nil
	}
	return documents[0], nil
}

// decode returns the first two documents that are not empty.
func decode(reader io.Reader) (documents []*yaml.Node, err error) {
	for decoder := yaml.NewDecoder(reader); len(documents) < 2; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil:
			return nil, err
		case document.Content[0].ShortTag() != "!!null":
			documents = append(documents, &document)
		}
	}
	return documents, nil
}

// lineReader gives at most a line at a time, so that it shows how far a parser came.
type lineReader struct{ rest string }

func (r *lineReader) Read(into []byte) (int, error) {
	if r.rest == "" {
		return 0, io.EOF
	}
	next := r.rest[:min(len(into), len(r.rest))]
	if end := strings.IndexByte(next, '\n'); end >= 0 {
		next = next[:end+1]
	}
	r.rest = r.rest[len(next):]
	return copy(into, next), nil
}
