package discovery

import (
	"fmt"
	"strconv"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/drm"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/pci"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

// Inventory lists a machine's Intel GPUs and VFs by PCI address. Its JSON form is the output of
// "kubelet-plugin discover".
type Inventory struct {
	GPUs    []GPU     `json:"gpus"`
	Skipped []Skipped `json:"skipped"`
}

// GPU is a PCI function that a container or a VM could use: a GPU or a VF.
type GPU struct {
	Address     string   `json:"pciAddress"`
	DeviceID    DeviceID `json:"deviceID"`
	SubVendorID DeviceID `json:"subVendorID"`
	SubDeviceID DeviceID `json:"subDeviceID"`
	Model       string   `json:"model"`
	Driver      string   `json:"driver"`
	Integrated  bool     `json:"integrated"`
	// AdminOnly is true for a PF that manages VFs and runs no work.
	AdminOnly bool `json:"adminOnly,omitempty"`
	// MemoryMiB is 0 if there is no local memory, and nil if its size is unknown.
	MemoryMiB *uint64 `json:"memoryMiB"`
	drm.Nodes
	NUMANode *int   `json:"numaNode"`
	PCIeRoot string `json:"pcieRoot"`

	// MaxVFs is 0 unless the kernel driver can really make VFs. NumVFs exist now.
	MaxVFs int           `json:"maxVFs"`
	NumVFs int           `json:"numVFs"`
	SRIOV  sriov.Support `json:"sriov,omitzero"`
	// Autoprobe is true if the kernel binds new VFs by itself.
	Autoprobe bool `json:"-"`

	// These are set for a VF whose parent can be seen, which in a VM it cannot. Siblings counts the
	// VF itself too.
	ParentAddress  string   `json:"parentPCIAddress"`
	ParentDeviceID DeviceID `json:"-"`
	VFIndex        int      `json:"-"`
	Siblings       int      `json:"-"`

	// Findings says why the GPU cannot be offered in every mode.
	Findings []v1alpha2.Finding `json:"findings,omitempty"`
	// VFIODriver is the driver through which a VM can have this function. If there is none, NoVFIO
	// says why. NoVFIOForVFs does the same for VFs.
	VFIODriver   string            `json:"vfioDriver,omitempty"`
	NoVFIO       *v1alpha2.Finding `json:"-"`
	NoVFIOForVFs *v1alpha2.Finding `json:"-"`
}

// OnVFIO reports whether the function is bound to a VFIO driver, and so has no DRM nodes.
func (g *GPU) OnVFIO() bool { return pci.IsVFIO(g.Driver) }

// Skipped is an Intel GPU that cannot be used.
type Skipped struct {
	Address string `json:"pciAddress"`
	// Reason is the likely cause, in words. Code is one word for it.
	Reason        string `json:"reason"`
	Code          string `json:"code"`
	Cure          string `json:"cure"`
	ParentAddress string `json:"parentPCIAddress,omitempty"`
	Driver        string `json:"driver,omitempty"`
	VFIndex       int    `json:"-"`
}

func (i *Inventory) skip(gpu GPU, why *v1alpha2.Finding) {
	i.Skipped = append(i.Skipped, Skipped{
		Address: gpu.Address, ParentAddress: gpu.ParentAddress, Driver: gpu.Driver, VFIndex: gpu.VFIndex,
		Code: why.Reason, Reason: why.Cause, Cure: why.Cure,
	})
}

// Functions returns all that is listed, by address. Of what is skipped, only the driver and the
// place below a parent are known.
func (i Inventory) Functions() map[string]GPU {
	all := map[string]GPU{}
	for _, gpu := range i.GPUs {
		all[gpu.Address] = gpu
	}
	for _, s := range i.Skipped {
		all[s.Address] = GPU{Address: s.Address, Driver: s.Driver, ParentAddress: s.ParentAddress, VFIndex: s.VFIndex}
	}
	return all
}

// Finding returns the same as a finding.
func (s Skipped) Finding() v1alpha2.Finding {
	return v1alpha2.Finding{PCIAddress: s.Address, Reason: s.Code, Cause: s.Reason, Cure: s.Cure}
}

// DeviceID is a PCI device or subsystem ID. As text it looks like 0x56c0.
type DeviceID uint16

func (id DeviceID) String() string { return fmt.Sprintf("0x%04x", uint16(id)) }

// MarshalText implements encoding.TextMarshaler.
func (id DeviceID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *DeviceID) UnmarshalText(text []byte) error {
	value, err := strconv.ParseUint(string(text), 0, 16)
	*id = DeviceID(value)
	return err
}
