package checkpoint

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/intelgpudra/intel-gpu-dra/internal/atomicfile"
)

// version is raised when a release writes what an earlier one would misread.
const version = 1

// ErrDamaged means that the file is not what Save wrote.
var ErrDamaged = errors.New("the checkpoint is damaged")

// File is the path of a checkpoint.
type File string

// In returns the checkpoint of the plugin whose directory is dir.
func In(dir string) File {
	return File(filepath.Join(dir, "checkpoint.json"))
}

type envelope struct {
	Version int `json:"version"`
	// SHA256 is over the bytes of State as they are in the file.
	SHA256 string          `json:"sha256"`
	State  json.RawMessage `json:"state"`
}

func checksum(data []byte) string {
	return fmt.Sprintf("%x", sha256.Sum256(data))
}

// Load reads the state. The error is fs.ErrNotExist if there is none, and ErrDamaged if it cannot
// be trusted.
func (f File) Load() (State, error) {
	data, err := os.ReadFile(string(f))
	if err != nil {
		return State{}, err
	}
	var stored envelope
	if err := json.Unmarshal(data, &stored); err != nil {
		return State{}, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	if stored.Version > version {
		return State{}, fmt.Errorf("%s has format %d, and this release reads up to %d; run a later release", f, stored.Version, version)
	}
	if stored.Version < 1 || stored.SHA256 != checksum(stored.State) {
		return State{}, fmt.Errorf("%w: its version or checksum is wrong", ErrDamaged)
	}
	var state State
	if err := json.Unmarshal(stored.State, &state); err != nil {
		return State{}, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return state.Clone(), nil
}

// Save replaces the state. When it returns nil, the new state survives a power cut; until then, the
// old one does.
func (f File) Save(state State) error {
	content, err := json.Marshal(state)
	if err != nil {
		return fmt.Errorf("encode checkpoint: %w", err)
	}
	data := fmt.Appendf(nil, `{"version":%d,"sha256":%q,"state":%s}`+"\n", version, checksum(content), content)
	if err := atomicfile.Write(string(f), data, 0o600); err != nil {
		return fmt.Errorf("save checkpoint: %w", err)
	}
	return nil
}

// SetAside keeps a damaged file for inspection, and returns its new name.
func (f File) SetAside() (string, error) {
	return string(f) + ".damaged", os.Rename(string(f), string(f)+".damaged")
}
