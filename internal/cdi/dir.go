package cdi

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	cdiapi "tags.cncf.io/container-device-interface/pkg/cdi"

	"github.com/intelgpudra/intel-gpu-dra/internal/atomicfile"
)

const extension = ".json"

// Dir is the directory in which the runtime looks for specs. Each claim has a file there.
type Dir struct {
	path   string
	cache  *cdiapi.Cache
	byPath ByPath
	hook   string
}

// Open returns the directory at path. hook is where the host has the program that makes links.
func Open(path string, byPath ByPath, hook string) (*Dir, error) {
	if err := os.MkdirAll(path, 0o755); err != nil {
		return nil, fmt.Errorf("open CDI directory: %w", err)
	}
	cache, err := cdiapi.NewCache(cdiapi.WithSpecDirs(path), cdiapi.WithAutoRefresh(false))
	if err != nil {
		return nil, fmt.Errorf("open CDI directory: %w", err)
	}
	return &Dir{path: path, cache: cache, byPath: byPath, hook: hook}, nil
}

// InstallHook copies the hook program from the image to where the host can run it.
func InstallHook(source, destination string) error {
	program, err := os.ReadFile(source)
	if err == nil {
		err = atomicfile.Write(destination, program, 0o755)
	}
	if err != nil {
		return fmt.Errorf("install the hook that makes by-path links: %w", err)
	}
	return nil
}

func fileName(claimUID string) string {
	return cdiapi.GenerateTransientSpecName(vendor, class, claimUID)
}

// Write replaces a claim's spec atomically. Device i has the name ID(claimUID, i).
func (d *Dir) Write(claimUID string, devices []Device) error {
	if err := d.cache.WriteSpec(spec(claimUID, devices, d.byPath, d.hook), fileName(claimUID)+extension); err != nil {
		return fmt.Errorf("write CDI spec: %w", err)
	}
	return nil
}

// Remove deletes a claim's spec, if it has one.
func (d *Dir) Remove(claimUID string) error {
	if err := d.cache.RemoveSpec(fileName(claimUID) + extension); err != nil {
		return fmt.Errorf("remove CDI spec: %w", err)
	}
	return nil
}

// Claims returns the UIDs of the claims that have a spec.
func (d *Dir) Claims() ([]string, error) {
	entries, err := os.ReadDir(d.path)
	if err != nil && !os.IsNotExist(err) {
		return nil, fmt.Errorf("list CDI specs: %w", err)
	}
	var uids []string
	for _, entry := range entries {
		if uid, ours := strings.CutPrefix(entry.Name(), fileName("")); ours && filepath.Ext(uid) == extension {
			uids = append(uids, strings.TrimSuffix(uid, extension))
		}
	}
	return uids, nil
}
