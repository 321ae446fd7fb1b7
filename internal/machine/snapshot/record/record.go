// Package record is the file format of a snapshot.
//
// The file is YAML, so that it can be a Helm value. Every measurement in it is a string, because
// Helm turns large numbers into floats.
package record

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"sigs.k8s.io/yaml"
)

// Version is the version of the format that this package reads and writes.
const Version = 1

const header = `# The Intel GPUs of one machine. Serve it with: gpu-sim serve --machine FILE
# Each file has its mode and then its content, the last part of its target, or "!" and an error.
`

// Snapshot is what the driver can see of a machine.
type Snapshot struct {
	// Dev holds device nodes, by their path below /dev.
	Dev Files `json:"dev,omitempty"`
	// Drivers lists the GPU and VFIO drivers that are loaded.
	Drivers []string `json:"drivers,omitempty"`
	// Functions holds the Intel GPUs and their VFs by PCI address.
	Functions map[string]Function `json:"functions,omitempty"`
	// GroupMates holds the other functions in their IOMMU groups.
	GroupMates map[string]Files `json:"groupMates,omitempty"`
	// Lockdown is true if the kernel keeps debugfs closed.
	Lockdown bool `json:"lockdown,omitempty"`
	// SavedBy is the version of the driver.
	SavedBy string `json:"savedBy,omitempty"`
	// Version sorts last, so a file that was cut short lacks it.
	Version int `json:"snapshotVersion"`
}

// Function is a PCI function.
type Function struct {
	// Debugfs holds files below kernel/debug/dri/<address>.
	Debugfs Files `json:"debugfs,omitempty"`
	// DMem holds the function's sizes in dmem.capacity, by region.
	DMem map[string]string `json:"dmem,omitempty"`
	// PCIeRoot is a name such as pci0000:00, or empty if the path does not start with one.
	PCIeRoot string `json:"pcieRoot,omitempty"`
	// Queries holds the answer to the memory query on each DRM node.
	Queries map[string]Answer `json:"queries,omitempty"`
	// Sysfs holds files below the function's directory.
	Sysfs  Files `json:"sysfs"`
	Wedged bool  `json:"wedged,omitempty"`
}

// Answer is the result of a memory query, in bytes.
type Answer struct {
	Total      uint64 `json:"total,string"`
	CPUVisible uint64 `json:"cpuVisible,string"`
	Error      string `json:"error,omitempty"`
}

// Marshal returns the text of the file.
func (s *Snapshot) Marshal() ([]byte, error) {
	body, err := yaml.Marshal(s)
	return append([]byte(header), body...), err
}

// Is reports whether a YAML document is meant to be a snapshot.
func Is(document []byte) bool {
	var keys struct{ Dev, Functions, SnapshotVersion any }
	return yaml.Unmarshal(document, &keys) == nil && (keys.Dev != nil || keys.Functions != nil || keys.SnapshotVersion != nil)
}

// Parse reads and validates a YAML document.
func Parse(document []byte) (*Snapshot, error) {
	// The version goes first, since another one may have any fields.
	var head struct{ SnapshotVersion *int }
	err := yaml.Unmarshal(document, &head)
	switch {
	case err != nil:
		return nil, err
	case head.SnapshotVersion == nil:
		return nil, errors.New("snapshotVersion: missing; it is the last line, so the file may have been cut short")
	case *head.SnapshotVersion != Version:
		return nil, fmt.Errorf("snapshotVersion: this build reads version %d, not %d", Version, *head.SnapshotVersion)
	}
	var s Snapshot
	if err := yaml.UnmarshalStrict(document, &s); err != nil {
		return nil, err
	}
	return &s, s.validate()
}

// IsPCIeRoot reports whether name is that of a root bus.
func IsPCIeRoot(name string) bool {
	matches, _ := regexp.MatchString(`^pci[0-9a-f]{4,}:[0-9a-f]{2}$`, name)
	return matches
}

func (s *Snapshot) validate() error {
	sets := map[string]Files{"dev": s.Dev}
	for address, f := range s.Functions {
		if f.PCIeRoot != "" && !IsPCIeRoot(f.PCIeRoot) {
			return fmt.Errorf("functions[%s].pcieRoot: %q is not of the form pci0000:00", address, f.PCIeRoot)
		}
		sets["functions["+address+"].sysfs"], sets["functions["+address+"].debugfs"] = f.Sysfs, f.Debugfs
	}
	for address, files := range s.GroupMates {
		sets["groupMates["+address+"]"] = files
	}
	for _, field := range slices.Sorted(maps.Keys(sets)) {
		if err := sets[field].validate(); err != nil {
			return fmt.Errorf("%s%w", field, err)
		}
	}
	return nil
}
