// Package locate asks the kernel about a claim's devices. It changes nothing, and remembers nothing, since
// the numbers of device nodes change with every bind.
package locate

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/drm"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/hang"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/pci"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/cdi"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// VFGoneError means that a VF which the checkpoint calls ready is not there, or has no driver.
type VFGoneError struct {
	GPU   string
	Index int
}

func (e *VFGoneError) Error() string { return fmt.Sprintf("VF %d of GPU %s is gone", e.Index, e.GPU) }

// Locator is safe for concurrent use. It fails with hang.ErrNoAnswer on a GPU that hangs.
type Locator struct {
	machine drm.Machine
	guard   *hang.Guard
}

// New returns a locator for a machine.
func New(machine drm.Machine, clock clock.Clock) *Locator {
	return &Locator{machine: machine, guard: hang.NewGuard(clock)}
}

// Nodes returns the PCI address behind each DRM node of some devices, by the node's name.
func (l *Locator) Nodes(devices ...v1alpha2.AllocatedGpu) (map[string]string, error) {
	_, found, err := l.Claim(checkpoint.Claim{Devices: devices}, nil, nil)
	return cdi.HeldNodes(found), err
}

// Claim returns a claim with the UIDs of its VFs filled in, and the devices for its CDI spec. It calls
// usage only for a share that has no size, on a GPU that is among gpus.
func (l *Locator) Claim(claim checkpoint.Claim, gpus offer.Set, usage func() map[string]offer.Usage) (checkpoint.Claim, []cdi.Device, error) {
	claim.Devices = slices.Clone(claim.Devices)
	var devices []cdi.Device
	for i, device := range claim.Devices {
		found, err := hang.Call(l.guard, ledger.GPUOf(device), func() (located, error) { return l.locateDevice(device) })
		if err != nil {
			return claim, nil, fmt.Errorf("find the nodes on GPU %s: %w", ledger.GPUOf(device), err)
		}
		claim.Devices[i].UID, found.MemoryFraction = found.uid, memoryFraction(l.machine.Sysfs, gpus, usage, claim.Devices, device)
		devices = append(devices, cdi.Device{Mode: device.Mode, Functions: []cdi.Function{found.Function}})
	}
	var missing error
	for _, name := range claim.Admin {
		device, err := l.adminDevice(gpus, name)
		devices, missing = append(devices, device), errors.Join(missing, err)
	}
	// One GPU that is away, or in a VM, must not blind a monitor to the others.
	if missing != nil && !slices.Contains(claim.Admin, names.MonitorOffer) && !slices.ContainsFunc(devices, func(d cdi.Device) bool { return len(d.Functions) > 0 }) {
		return claim, nil, fmt.Errorf("find the nodes for admin access: %w", missing)
	}
	return claim, devices, nil
}

type located struct {
	cdi.Function
	uid string
}

func (l *Locator) locateDevice(device v1alpha2.AllocatedGpu) (located, error) {
	gpu, describe := l.machine.Function(names.Address(ledger.GPUOf(device))), l.function
	if device.VFIO {
		describe = l.vfioFunction
	}
	if device.Mode != v1alpha2.ModeVF {
		function, err := describe(gpu.Address, device.Memory, device.Millicores)
		return located{function, device.UID}, err
	}
	vf, err := gpu.VF(int(device.VFIndex))
	switch {
	case errors.Is(err, fs.ErrNotExist) || err == nil && !sysfs.Exists(l.machine.Sysfs, sysfs.Device(vf.Address, "driver")):
		return located{}, &VFGoneError{device.ParentUID, int(device.VFIndex)}
	case err != nil:
		return located{}, err
	}
	function, err := describe(vf.Address, device.Memory, device.Millicores)
	id, idErr := sysfs.ReadString(l.machine.Sysfs, sysfs.Device(vf.Address, "device"))
	return located{function, vf.Address + "-" + id}, cmp.Or(err, idErr)
}

// adminDevice shows the GPUs behind an offer as they are, and changes nothing. VFs made for claims
// are left out: they come and go, and their node numbers pass to others.
func (l *Locator) adminDevice(gpus offer.Set, name string) (device cdi.Device, missing error) {
	device.Mode = v1alpha2.ModeMonitor
	for _, uid := range gpus.Behind(name) {
		function, err := hang.Call(l.guard, uid, func() (cdi.Function, error) { return l.adminFunction(gpus[uid]) })
		missing = errors.Join(missing, err)
		if err == nil {
			device.Functions = append(device.Functions, function)
		}
	}
	return device, missing
}

func (l *Locator) adminFunction(gpu offer.GPU) (cdi.Function, error) {
	function, err := l.function(names.Address(gpu.UID), gpu.MemoryMiB, gpu.Millicores)
	for _, mei := range l.machine.MEINodes(function.Address) {
		if node, err := l.deviceNode(mei); err == nil {
			function.Firmware = append(function.Firmware, node)
		}
	}
	return function, err
}

func (l *Locator) function(address string, memoryMiB, millicores uint64) (function cdi.Function, err error) {
	function = cdi.Function{Address: address, MemoryMiB: memoryMiB, Millicores: millicores}
	if driver, _ := l.machine.Function(address).Driver(); pci.IsVFIO(driver) {
		return function, fmt.Errorf("%s is bound to %s, so only a VM can have it", address, driver)
	}
	nodes := l.machine.Nodes(address)
	if nodes.Render == "" {
		return function, fmt.Errorf("%s has no render node", address)
	}
	function.Render, err = l.deviceNode(path.Join("dri", nodes.Render))
	if err == nil && nodes.Card != "" {
		function.Card, err = l.deviceNode(path.Join("dri", nodes.Card))
	}
	return function, err
}

func (l *Locator) vfioFunction(address string, memoryMiB, millicores uint64) (cdi.Function, error) {
	function := cdi.Function{Address: address, MemoryMiB: memoryMiB, Millicores: millicores}
	paths, err := l.machine.Function(address).VFIONodes()
	for _, name := range paths {
		node, missing := l.deviceNode(name)
		function.VFIO, err = append(function.VFIO, node), errors.Join(err, missing)
	}
	return function, err
}

func (l *Locator) deviceNode(name string) (cdi.Node, error) {
	info, err := fs.Stat(l.machine.Devfs, name)
	if err != nil {
		return cdi.Node{}, fmt.Errorf("find device node: %w", err)
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok || info.Mode()&fs.ModeCharDevice == 0 {
		return cdi.Node{}, fmt.Errorf("%s in the devfs root is not a character device", name)
	}
	return cdi.Node{Path: name, Major: unix.Major(stat.Rdev), Minor: unix.Minor(stat.Rdev)}, nil
}

// Wedged asks each container's VF, which has a driver of its own and can fail by itself. A taint would
// evict the pods of its siblings too. functions is the machine, by PCI address.
func (l *Locator) Wedged(claims map[string]checkpoint.Claim, functions map[string]discovery.GPU) map[string]v1alpha2.LostClaim {
	lost := map[string]v1alpha2.LostClaim{}
	for uid, claim := range claims {
		for _, device := range claim.Devices {
			vf := functions[names.Address(device.UID)]
			if device.Mode != v1alpha2.ModeVF || vf.Render == "" {
				continue
			}
			wedged, _ := hang.Call(l.guard, device.ParentUID, func() (wedged bool, _ error) {
				if !l.machine.Function(vf.Address).Suspended() {
					wedged, _ = l.machine.Wedged(vf.Driver, vf.Nodes)
				}
				return wedged, nil
			})
			if wedged {
				lost[uid] = v1alpha2.LostClaim{Cause: fmt.Sprintf("the driver of VF %s has declared it wedged", vf.Address)}
			}
		}
	}
	return lost
}

// memoryFraction returns a container's part of the memory that one of its claim's devices reports.
// A share is told the size of the whole GPU, and an integrated GPU that of the system's memory.
func memoryFraction(tree fs.FS, gpus offer.Set, usage func() map[string]offer.Usage, claim []v1alpha2.AllocatedGpu, device v1alpha2.AllocatedGpu) *float64 {
	switch {
	case device.VFIO:
		return nil
	case device.Mode != v1alpha2.ModeShared:
		return new(1.0)
	}
	gpu := gpus[device.UID]
	sizeMiB := cmp.Or(gpu.MemoryMiB, gpu.SharedMiB())
	if gpu.Integrated && sizeMiB > 0 {
		sizeMiB = systemMemoryMiB(tree)
	}
	// A container has all of a request's shares or none. Of other requests, CDI cannot tell.
	var ownMiB, unsized uint64
	for _, share := range claim {
		if share.UID == device.UID && share.Request == device.Request {
			ownMiB += share.Memory
			unsized += 1 - min(1, share.Memory)
		}
	}
	switch {
	case unsized > 0 && gpu.SharedMiB() == 0:
		// With no budget, it may use any amount.
		return new(1.0)
	case sizeMiB == 0:
		return nil
	case unsized > 0:
		parts := max(1, gpu.SharedDevNum)
		ownMiB += gpus.UnbookedMiB(usage())[device.UID] * min(unsized, parts) / parts
	}
	return new(min(1, float64(ownMiB)/float64(sizeMiB)))
}

// systemMemoryMiB returns 0 if sysfs does not tell.
func systemMemoryMiB(tree fs.FS) (totalMiB uint64) {
	files, _ := fs.Glob(tree, "devices/system/node/node*/meminfo")
	for _, file := range files {
		var node, kib uint64
		text, _ := sysfs.ReadString(tree, file)
		if _, err := fmt.Sscanf(text, "Node %d MemTotal: %d kB", &node, &kib); err != nil {
			return 0
		}
		totalMiB += kib >> 10
	}
	return totalMiB
}
