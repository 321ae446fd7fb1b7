// Package yamldoc reads YAML files that are meant to hold one document. The usual decoders drop all
// but the first without a word.
package yamldoc

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"
)

// Only returns the one document in a stream that is not empty, or nil if all are.
func Only(data []byte) ([]byte, error) {
	var found *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && found == nil:
			return nil, nil
		case errors.Is(err, io.EOF):
			return yaml.Marshal(found)
		case err != nil:
			return nil, err
		case document.Content[0].ShortTag() == "!!null":
		case found != nil:
			return nil, fmt.Errorf("line %d: a second document starts here, and the file can hold only one", document.Line)
		default:
			found = &document
		}
	}
}
