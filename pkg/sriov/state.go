package sriov

import "errors"

var (
	// ErrUnsupported means that the GPU's driver cannot make VFs.
	ErrUnsupported = errors.New("the kernel driver has no usable SR-IOV")
	// ErrInUse means that a change would take a VF from a claim, or from a VM.
	ErrInUse = errors.New("a VF is in use")
	// ErrScrubUnknown means that the kernel has no way to tell when a VF's memory is clean.
	ErrScrubUnknown = errors.New("the end of a VF's scrub cannot be known")
)

// Interface names a set of kernel files through which VFs are managed.
type Interface string

// The interfaces that this package knows.
const (
	// XeAdmin is xe's sriov_admin directory.
	XeAdmin Interface = "xe-sriov-admin"
	// XeDebugfs is what xe has before sriov_admin: time slices in debugfs.
	XeDebugfs Interface = "xe-debugfs"
	// I915Prelim is the prelim_iov directory of the out-of-tree i915 drivers.
	I915Prelim Interface = "i915-prelim-iov"
)

// Support says what a GPU's kernel driver can do. The zero value means nothing.
type Support struct {
	Interface Interface `json:"interface"`
	TotalVFs  int       `json:"totalVFs"`
	// Sizable is true if one VF can be sized while the others run.
	Sizable bool `json:"sizable"`
	// Tiles is the number of parts in which a VF's memory is allocated.
	Tiles int `json:"tiles"`
	// BARWindowMiB is the address space for all VFs' memory, or 0 if it does not limit them.
	BARWindowMiB uint64 `json:"barWindowMiB"`
	// VFIODriver is the driver through which a VM can have a VF. It is empty if none is loaded, or if
	// a VM could see a VF's memory before it is scrubbed.
	VFIODriver string `json:"vfioDriver,omitempty"`
	// Scrub says how a VF's memory is known to be clean.
	Scrub Scrub `json:"scrub,omitempty"`
}

// TimeSlice is a function's turn on the GPU. Zero means unlimited.
type TimeSlice struct {
	QuantumMs uint64 `json:"quantumMs"`
	// TimeoutUs is how long running work may overstay the turn.
	TimeoutUs uint64 `json:"timeoutUs"`
}

// Quota is what a VF owns of the GPU. Only i915 needs more than memory to be set.
type Quota struct {
	// MemoryBytes is for all tiles together. The others are per GT.
	MemoryBytes uint64
	GGTTBytes   uint64
	Contexts    uint64
	Doorbells   uint64
}

// Settings are those of a PF that are changed while it has VFs.
type Settings struct {
	// Autoprobe makes the kernel bind new VFs by itself.
	Autoprobe bool `json:"autoprobe"`
	// AutoProvisioning makes i915 size new VFs by itself. It is false on xe.
	AutoProvisioning bool      `json:"autoProvisioning"`
	Slice            TimeSlice `json:"slice"`
}

// PF is the state of a GPU, the physical function, at one moment.
type PF struct {
	Address  string
	DeviceID uint16
	Driver   string
	Support
	Settings
	// GGTTBytes is what i915 has for all VFs together, per GT.
	GGTTBytes uint64
	NumVFs    int
	// VFs has an entry for each possible VF, since quotas exist without their VFs.
	VFs []VF
}

// VF is the state of one possible virtual function.
type VF struct {
	// Address is empty unless the VF is enabled.
	Address string
	// Driver is the bound driver, and Override the content of driver_override.
	Driver, Override string
	// Quota is zero where the kernel sizes VFs by itself.
	Quota Quota
	Slice TimeSlice
}

// used reports whether the VF may hold a tenant's data. The override is set before a VF is first
// bound and cleared after it is scrubbed, so this holds across a crash.
func (vf VF) used() bool {
	return vf.Address != "" && (vf.Driver != "" || vf.Override != "" || vf.Quota.MemoryBytes > 0)
}
