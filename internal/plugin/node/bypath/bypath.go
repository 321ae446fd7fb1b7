// Package bypath makes a container's /dev/dri/by-path links, as an OCI createContainer hook.
//
// CDI cannot express a link. A bind-mounted one turns into a device file, which some programs
// reject, and a mounted directory of links would hide those of the container's other claims.
package bypath

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
)

// Dir is where the links are, relative to the container's root.
const Dir = "dev/dri/by-path"

// Run reads the container's state, as the runtime passes it to a hook, and makes a link for each
// argument, which has the form pci-0000:03:00.0-render=renderD128.
func Run(state io.Reader, args []string) (err error) {
	rootfs, err := rootfsOf(state)
	if err != nil {
		return err
	}
	// The pod decides what is mounted below its root, so nothing may lead out of it.
	root, err := os.OpenRoot(rootfs)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, root.Close()) }()

	for _, arg := range args {
		link, node, ok := strings.Cut(arg, "=")
		if !ok {
			return fmt.Errorf("argument %q is not LINK=NODE", arg)
		}
		err := root.MkdirAll(Dir, 0o755)
		if err == nil {
			err = root.Symlink("../"+node, path.Join(Dir, link))
		}
		// Two shares of a GPU bring the same link, and a pod may mount the host's /dev/dri.
		if err != nil && !errors.Is(err, fs.ErrExist) && !errors.Is(err, syscall.EROFS) {
			return err
		}
	}
	return nil
}

func rootfsOf(stateJSON io.Reader) (string, error) {
	var state struct{ Bundle string }
	if err := json.NewDecoder(stateJSON).Decode(&state); err != nil {
		return "", fmt.Errorf("read the container's state: %w", err)
	}
	data, err := os.ReadFile(filepath.Join(state.Bundle, "config.json"))
	if err != nil {
		return "", err
	}
	var config struct{ Root struct{ Path string } }
	if err := json.Unmarshal(data, &config); err != nil {
		return "", fmt.Errorf("read the container's configuration: %w", err)
	}
	if filepath.IsAbs(config.Root.Path) {
		return config.Root.Path, nil
	}
	return filepath.Join(state.Bundle, config.Root.Path), nil
}
