package sim

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/intelgpudra/intel-gpu-dra/internal/input/yamldoc"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/snapshot/record"
)

// MaxMachineBytes is the size of the largest machine file that ParseMachine accepts.
const MaxMachineBytes = mib

// Machine describes the Intel GPUs of one host.
type Machine struct {
	GPUs []GPU `json:"gpus"`
	// IOMMU says whether devices are in IOMMU groups, true if unset.
	IOMMU *bool `json:"iommu,omitempty"`
	// VFIO says whether the VFIO modules are loaded, true if unset.
	VFIO *bool `json:"vfio,omitempty"`
	// Lockdown keeps the files of debugfs from being opened, as Secure Boot does.
	Lockdown bool `json:"lockdown,omitempty"`
	// Snapshot is a recorded machine, which takes the place of GPUs.
	Snapshot *record.Snapshot `json:"-"`
}

// Guesses lists what the simulator assumes where the snapshot, if any, does not tell.
func (m Machine) Guesses() []string {
	if m.Snapshot == nil {
		return nil
	}
	// New reports the error.
	_, guesses, _ := recordedSpecs(m.Snapshot)
	return guesses
}

// GPU describes one or more identical cards. Only Preset is required; the rest overrides it.
type GPU struct {
	Preset string `json:"preset"`
	// Count is the number of cards, 1 if unset.
	Count  int    `json:"count,omitempty"`
	Kernel string `json:"kernel,omitempty"`
	// MemoryMiB is the VRAM of each PCI GPU.
	MemoryMiB int `json:"memoryMiB,omitempty"`
	// MaxVFs is what sriov_totalvfs reads. At 0 the driver declines to act as a PF.
	MaxVFs *int `json:"maxVFs,omitempty"`
	// NUMANode is 0 if unset; -1 means unknown.
	NUMANode *int `json:"numaNode,omitempty"`
	// ExistingVFs is the number of VFs that an administrator's script enables at every boot.
	ExistingVFs int `json:"existingVFs,omitempty"`
	// Debugfs says whether the GPU shows in debugfs, true if unset.
	Debugfs *bool `json:"debugfs,omitempty"`
	// BIOSWithoutVFSpace leaves the VF BARs unassigned, so that xe cannot enable VFs and i915 is no PF.
	BIOSWithoutVFSpace bool `json:"biosWithoutVFSpace,omitempty"`
	// FixedVFBAR keeps each VF's memory BAR at its size from boot, however few VFs there are.
	FixedVFBAR bool `json:"fixedVFBAR,omitempty"`
	// AdminOnly makes an xe PF one that manages VFs and runs no work.
	AdminOnly bool `json:"adminOnly,omitempty"`
	// Driver is a VFIO driver that the administrator binds at every boot: to the existing VFs if
	// there are any, and otherwise to the GPU.
	Driver string `json:"driver,omitempty"`
	// BootVGA makes this the GPU that drives the console.
	BootVGA bool `json:"bootVGA,omitempty"`
	// SharedIOMMUGroup puts the PF in a group with a network card, and all its VFs in another.
	SharedIOMMUGroup bool `json:"sharedIOMMUGroup,omitempty"`
	// Address is the PCI address of the first GPU. Further ones take the following buses.
	Address  string   `json:"address,omitempty"`
	DeviceID DeviceID `json:"deviceID,omitempty"`
}

// DeviceID is a PCI device ID. In a machine file it is a number or a string of hex digits.
type DeviceID uint16

// String formats the ID as sysfs does.
func (id DeviceID) String() string { return fmt.Sprintf("0x%04x", uint16(id)) }

// MarshalText implements encoding.TextMarshaler.
func (id DeviceID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalJSON implements json.Unmarshaler.
func (id *DeviceID) UnmarshalJSON(data []byte) error {
	digits, base := string(data), 10
	if digits == "null" {
		return nil
	}
	if text, err := strconv.Unquote(digits); err == nil {
		digits, base = strings.TrimPrefix(fold(text), "0x"), 16
	}
	n, err := strconv.ParseUint(digits, base, 16)
	if err != nil || n == 0 {
		return fmt.Errorf("deviceID: %s is not between 0x0001 and 0xffff", data)
	}
	*id = DeviceID(n)
	return nil
}

// LoadMachine is ParseMachine for a named file.
func LoadMachine(name string) (Machine, error) {
	file, err := os.Open(name)
	if err != nil {
		return Machine{}, err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, MaxMachineBytes+1))
	if err != nil {
		return Machine{}, err
	}
	m, err := ParseMachine(data)
	if err != nil {
		return Machine{}, fmt.Errorf("%s: %w", name, err)
	}
	return m, nil
}

// ParseMachine reads and validates a machine file or a snapshot, which are YAML or JSON.
func ParseMachine(data []byte) (Machine, error) {
	if len(data) > MaxMachineBytes {
		return Machine{}, fmt.Errorf("machine file is larger than %d bytes", MaxMachineBytes)
	}
	document, err := yamldoc.Only(data)
	if err != nil {
		return Machine{}, fmt.Errorf("parse machine: %w", err)
	}
	if document == nil {
		return Machine{}, errors.New("parse machine: the file is empty")
	}
	if record.Is(document) {
		return parseSnapshot(document)
	}
	var m Machine
	if err := yaml.UnmarshalStrict(document, &m); err != nil {
		return Machine{}, fmt.Errorf("parse machine: %w", err)
	}
	if m.GPUs == nil {
		return Machine{}, errors.New(`gpus: missing; write "gpus: []" for a machine without Intel GPUs`)
	}
	if err := rejectZeros(document); err != nil {
		return Machine{}, err
	}
	return m.checked()
}

func parseSnapshot(document []byte) (Machine, error) {
	s, err := record.Parse(document)
	if err != nil {
		return Machine{}, fmt.Errorf("parse snapshot: %w", err)
	}
	grouped := slices.ContainsFunc(slices.Collect(maps.Values(s.Functions)), func(f record.Function) bool { return f.Sysfs.Has("iommu_group") })
	return Machine{Snapshot: s, Lockdown: s.Lockdown, IOMMU: &grouped, VFIO: new(slices.Contains(s.Drivers, driverVFIO))}.checked()
}

// rejectZeros refuses a written 0 where GPU would take it for "unset".
func rejectZeros(document []byte) error {
	var written struct {
		GPUs []struct{ Count, MemoryMiB *int }
	}
	if err := yaml.Unmarshal(document, &written); err != nil {
		return fmt.Errorf("parse machine: %w", err)
	}
	for i, g := range written.GPUs {
		if g.Count != nil && *g.Count == 0 {
			return fmt.Errorf("gpus[%d].count: 0 is not between 1 and %d", i, maxGPUs)
		}
		if g.MemoryMiB != nil && *g.MemoryMiB == 0 {
			return fmt.Errorf("gpus[%d].memoryMiB: 0 is not a size; omit it to use the preset's", i)
		}
	}
	return nil
}

// ParseGPUList reads a list such as "flex-170:2,arc-pro-b60". A missing count means 1.
func ParseGPUList(list string) (Machine, error) {
	var m Machine
	for item := range strings.SplitSeq(list, ",") {
		if strings.TrimSpace(item) == "" {
			continue
		}
		name, count, counted := strings.Cut(item, ":")
		g := GPU{Preset: name, Count: 1}
		if counted {
			var err error
			g.Count, err = strconv.Atoi(strings.TrimSpace(count))
			if err != nil || g.Count < 1 {
				return Machine{}, fmt.Errorf("count in %q is not between 1 and %d", item, maxGPUs)
			}
		}
		m.GPUs = append(m.GPUs, g)
	}
	if m.GPUs == nil {
		return Machine{}, errors.New(`the GPU list is empty; write it as "flex-170:2,arc-pro-b60:1"`)
	}
	return m.checked()
}

// checked returns m with its names in lower case, or what is wrong with it.
func (m Machine) checked() (Machine, error) {
	if _, err := m.specs(); err != nil {
		return Machine{}, err
	}
	for i := range m.GPUs {
		g := &m.GPUs[i]
		g.Preset, g.Kernel, g.Address, g.Driver = fold(g.Preset), fold(g.Kernel), fold(g.Address), fold(g.Driver)
	}
	return m, nil
}

func fold(name string) string { return strings.ToLower(strings.TrimSpace(name)) }
