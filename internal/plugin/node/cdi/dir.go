package cdi

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	specs "tags.cncf.io/container-device-interface/specs-go"

	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/atomicfile"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const (
	filePrefix = vendor + "-" + class + "_"
	extension  = ".json"
	// metadataPrefix starts the names of the specs that the kubelet plugin library writes for a claim.
	metadataPrefix = vendor + "_metadata_"
)

// safeName is for text that becomes part of a file's name and of a CDI device's. A UID is a UUID.
var safeName = regexp.MustCompile(`^[0-9A-Za-z]([-0-9A-Za-z]{0,126}[0-9A-Za-z])?$`)

// CheckUID refuses a claim UID that could not have a spec.
func CheckUID(claimUID string) error {
	if !safeName.MatchString(claimUID) {
		return fmt.Errorf("the UID %.40q is not 1 to 128 letters and digits, with dashes between them", claimUID)
	}
	return nil
}

// Dir is the directory in which the runtime looks for specs. Each claim has a file there.
type Dir struct {
	Disk atomicfile.Disk
	// HostDevfsRoot is where the runtime finds /dev, for [All].
	HostDevfsRoot string

	path   string
	byPath ByPath
	hook   string
}

// Open returns the directory at path. hook is where the host has the program that makes links.
func Open(path string, byPath ByPath, hook string) (*Dir, error) {
	if err := os.MkdirAll(path, 0o755); err != nil {
		return nil, fmt.Errorf("open CDI directory: %w", err)
	}
	return &Dir{Disk: atomicfile.OS{}, path: path, byPath: byPath, hook: hook}, nil
}

// InstallHook copies the hook program from the image to where the host can run it. One that is there
// already needs no room on the disk.
func InstallHook(source, destination string) error {
	program, err := os.ReadFile(source)
	if installed, _ := os.ReadFile(destination); err == nil && (installed == nil || !bytes.Equal(installed, program)) {
		err = atomicfile.Write(atomicfile.OS{}, destination, program, 0o755)
	}
	if err != nil {
		return fmt.Errorf("install the hook that makes by-path links: %w", err)
	}
	return nil
}

// Write replaces a claim's spec atomically. Device i has the name ID(claimUID, i). Without devices,
// the claim has no spec.
func (d *Dir) Write(claimUID string, devices []Device) error {
	if err := CheckUID(claimUID); err != nil {
		return err
	}
	s := &specs.Spec{Version: specVersion, Kind: vendor + "/" + class}
	for i, device := range devices {
		s.Devices = append(s.Devices, specs.Device{Name: deviceName(claimUID, i), ContainerEdits: d.edits(device)})
	}
	return d.put(filePrefix+claimUID+extension, s)
}

func (d *Dir) put(name string, s *specs.Spec) error {
	if len(s.Devices) == 0 {
		return d.remove(name)
	}
	data, err := json.Marshal(s)
	if err == nil {
		err = os.MkdirAll(d.path, 0o755)
	}
	if err == nil {
		err = atomicfile.Write(d.Disk, filepath.Join(d.path, name), data, 0o600)
	}
	if err != nil {
		return fmt.Errorf("write CDI spec: %w", err)
	}
	return nil
}

func (d *Dir) remove(name string) error {
	if err := atomicfile.Remove(d.Disk, filepath.Join(d.path, name)); err != nil {
		return fmt.Errorf("remove CDI spec: %w", err)
	}
	return nil
}

// Remove deletes a claim's specs, if it has any. That includes those of its device metadata, which
// the library forgets once metadata is switched off, and which Intel's driver always has.
func (d *Dir) Remove(claimUID string) error {
	if !safeName.MatchString(claimUID) {
		return nil
	}
	entries, err := d.list()
	for _, entry := range entries {
		// The library writes under a name with a dot first, which a kill leaves behind.
		if strings.HasPrefix(strings.TrimPrefix(entry.Name(), "."), metadataPrefix+claimUID+"_") {
			err = errors.Join(err, d.remove(entry.Name()))
		}
	}
	return errors.Join(err, d.Write(claimUID, nil))
}

// Claims returns the UIDs of the claims that have a spec.
func (d *Dir) Claims() ([]string, error) { return d.uidsBetween(filePrefix, extension) }

func (d *Dir) uidsBetween(prefix, suffix string) (uids []string, err error) {
	entries, err := d.list()
	for _, entry := range entries {
		if uid, ours := strings.CutPrefix(entry.Name(), prefix); ours && strings.HasSuffix(uid, suffix) {
			uids = append(uids, strings.TrimSuffix(uid, suffix))
		}
	}
	return uids, err
}

func (d *Dir) list() ([]os.DirEntry, error) {
	entries, err := os.ReadDir(d.path)
	if err != nil && !os.IsNotExist(err) {
		return nil, fmt.Errorf("list CDI specs: %w", err)
	}
	return entries, nil
}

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

// HeldNodes is [HeldNodes] for the spec that a claim has. A spec that cannot be read gives none.
func (d *Dir) HeldNodes(claimUID string) map[string]string {
	var s specs.Spec
	if data, err := os.ReadFile(filepath.Join(d.path, filePrefix+claimUID+extension)); err != nil || json.Unmarshal(data, &s) != nil {
		return nil
	}
	nodes := map[string]string{}
	for _, device := range s.Devices {
		env := map[string]string{}
		for _, variable := range device.ContainerEdits.Env {
			name, value, _ := strings.Cut(variable, "=")
			env[name] = value
		}
		for _, node := range device.ContainerEdits.DeviceNodes {
			name, isDRM := strings.CutPrefix(node.Path, "/dev/dri/")
			if isDRM && !strings.Contains(name, "/") && env[envPrefix+"MODE"] != string(v1alpha2.ModeMonitor) {
				// A tenant's device has one function.
				nodes[name] = env[envPrefix+"PCI_ADDRESS"]
			}
		}
	}
	return nodes
}
