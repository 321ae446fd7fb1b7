package cdi

import (
	"fmt"
	"os"
	"path/filepath"
)

// markPrefix starts the names of empty files, which runtimes ignore and which fit on a full disk.
const markPrefix = "." + vendor + "-renumbered_"

// SetRenumbered notes, or no longer notes, that a claim's containers may have device nodes which its
// spec does not list.
func (d *Dir) SetRenumbered(claimUID string, renumbered bool) error {
	switch {
	case !safeName.MatchString(claimUID):
		return nil
	case !renumbered:
		return d.remove(markPrefix + claimUID)
	}
	err := os.MkdirAll(d.path, 0o755)
	if err == nil {
		err = d.Disk.WriteFile(filepath.Join(d.path, markPrefix+claimUID), nil, 0o600)
	}
	if err != nil {
		return fmt.Errorf("mark CDI spec: %w", err)
	}
	return nil
}

// Renumbered returns the UIDs of the claims for which that is noted.
func (d *Dir) Renumbered() ([]string, error) { return d.uidsBetween(markPrefix, "") }
