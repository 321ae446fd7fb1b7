package sriov

import (
	"cmp"
	"fmt"
	"io/fs"
	"strconv"
	"time"

	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/drm"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
)

// Sysfs is the kernel's sysfs, with debugfs at kernel/debug. Names are relative to its root.
type Sysfs interface {
	fs.ReadLinkFS
	// WriteFile writes to an existing attribute and returns the kernel's verdict.
	WriteFile(name string, data []byte) error
}

// MemoryQuerier performs the DRM memory query on a node such as renderD128. Sizes are in bytes.
type MemoryQuerier interface {
	QueryMemory(node, driver string) (total, cpuVisible uint64, err error)
}

// DefaultScrubTime is twice what i915 allows a reset.
const DefaultScrubTime = time.Second

// Host is a machine whose GPUs are observed and changed.
type Host struct {
	// ScrubTime is how long the firmware gets for a reset where no tenant's data depends on its end:
	// under [ScrubNotNeeded] and [ScrubAllocation].
	ScrubTime time.Duration

	machine drm.Machine
	clock   clock.Clock
}

// Open returns the host whose sysfs and device nodes are at these roots, usually /sys and /dev.
func Open(sysfsRoot, devfsRoot string) (*Host, error) {
	machine, err := drm.Open(sysfsRoot, devfsRoot)
	if err != nil {
		return nil, err
	}
	return NewHost(machine.Sysfs, machine.Devfs, machine.Querier, clock.RealClock{}), nil
}

// NewHost returns a host made of the given parts.
func NewHost(sys Sysfs, dev fs.FS, querier MemoryQuerier, clock clock.Clock) *Host {
	return &Host{ScrubTime: DefaultScrubTime, machine: drm.Machine{Sysfs: sys, Devfs: dev, Querier: querier}, clock: clock}
}

// Support says what the driver of the GPU at a PCI address can do. It reads no file that blocks
// while VFs are being changed.
func (h *Host) Support(address string) (Support, error) {
	files, err := h.detect(address)
	return files.Support, err
}

// Observe reads the state of a GPU. It returns [ErrUnsupported] if its driver cannot make VFs, and
// blocks while someone changes its number of VFs.
func (h *Host) Observe(address string) (PF, error) {
	files, err := h.usable(address)
	if err != nil {
		return PF{}, fmt.Errorf("observe %s: %w", address, err)
	}
	r := reader{tree: h.machine.Sysfs}
	pf := PF{
		Address:  address,
		DeviceID: uint16(r.number(sysfs.Device(address, "device"))),
		Driver:   files.driver,
		Support:  files.Support,
		Settings: Settings{
			Autoprobe:        r.number(sysfs.Device(address, "sriov_drivers_autoprobe")) != 0,
			AutoProvisioning: files.autoProvisioning != "" && r.number(files.autoProvisioning) != 0,
			Slice:            r.slice(files, "pf"),
		},
		NumVFs: r.count(sysfs.Device(address, "sriov_numvfs")),
		VFs:    make([]VF, files.TotalVFs),
	}
	pf.GGTTBytes = r.largest(files.ggttFree)
	for index := range pf.VFs {
		vf := VF{Quota: r.quota(files, function(index)), Slice: r.slice(files, function(index))}
		if index < pf.NumVFs {
			r.err = cmp.Or(r.err, h.observeFunction(address, index, &vf))
		}
		pf.VFs[index] = vf
		pf.GGTTBytes += vf.Quota.GGTTBytes
	}
	if r.err != nil {
		return PF{}, fmt.Errorf("observe %s: %w", address, r.err)
	}
	return pf, nil
}

// VFAddress returns the PCI address of an enabled VF.
func (h *Host) VFAddress(address string, index int) (string, error) {
	vf, err := h.machine.Function(address).VF(index)
	return vf.Address, err
}

func (h *Host) observeFunction(address string, index int, vf *VF) error {
	function, err := h.machine.Function(address).VF(index)
	if err != nil {
		return err
	}
	vf.Address = function.Address
	if vf.Driver, err = function.Driver(); err != nil {
		return err
	}
	vf.Override, err = function.Override()
	return err
}

// function is the drivers' name for a VF.
func function(index int) string {
	return "vf" + strconv.Itoa(index+1)
}
