package node

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/hang"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/pci"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/cdi"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// vfGoneError means that a VF which the checkpoint calls ready is not there, or has no driver.
type vfGoneError struct{ device v1alpha2.AllocatedGpu }

func (e *vfGoneError) Error() string {
	return fmt.Sprintf("VF %d of GPU %s is gone", e.device.VFIndex, e.device.ParentUID)
}

// locate looks up a claim's device nodes afresh, since their numbers change with every bind. It also
// returns the claim with the UIDs of its VFs filled in.
func (n *Node) locate(claim checkpoint.Claim) (checkpoint.Claim, []cdi.Device, error) {
	n.mu.Lock()
	gpus := n.state.Offers
	n.mu.Unlock()

	claim.Devices = slices.Clone(claim.Devices)
	var devices []cdi.Device
	for i, device := range claim.Devices {
		found, err := hang.Call(n.guard, ledger.GPUOf(device), func() (located, error) { return n.locateDevice(device) })
		if err != nil {
			return claim, nil, fmt.Errorf("find the nodes on GPU %s: %w", ledger.GPUOf(device), err)
		}
		claim.Devices[i].UID, found.MemoryFraction = found.uid, n.memoryFraction(gpus, claim.Devices, device)
		devices = append(devices, cdi.Device{Mode: device.Mode, Functions: []cdi.Function{found.Function}})
	}
	var missing error
	for _, name := range claim.Admin {
		device, err := n.adminDevice(gpus, name)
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

func (n *Node) locateDevice(device v1alpha2.AllocatedGpu) (located, error) {
	address, err := n.addressOf(device)
	if err != nil {
		return located{}, err
	}
	describe := n.function
	if device.VFIO {
		describe = n.vfioFunction
	}
	function, err := describe(address, device.Memory, device.Millicores)
	if err != nil || device.Mode != v1alpha2.ModeVF {
		return located{function, device.UID}, err
	}
	id, err := sysfs.ReadString(n.config.Machine.Sysfs, sysfs.Device(address, "device"))
	return located{function, address + "-" + id}, err
}

// checkUndivided covers the time before a scan has seen VFs that someone else has made. Intel's
// driver hands out a GPU beside its VFs.
func (n *Node) checkUndivided(claim checkpoint.Claim) error {
	for _, device := range claim.Devices {
		if gpu := names.Address(device.UID); claim.InheritedIDs == nil && device.Mode != v1alpha2.ModeVF && n.config.Machine.Function(gpu).NumVFs() > 0 {
			return fmt.Errorf("use GPU %s: %w", gpu, errForeignVFs)
		}
	}
	return nil
}

func (n *Node) addressOf(device v1alpha2.AllocatedGpu) (string, error) {
	tree, gpu := n.config.Machine.Sysfs, names.Address(ledger.GPUOf(device))
	if device.Mode != v1alpha2.ModeVF {
		return gpu, nil
	}
	index, _ := checkpoint.TenancyOf("", device)
	address, err := n.host.VFAddress(gpu, index)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !sysfs.Exists(tree, sysfs.Device(address, "driver")) {
		return "", &vfGoneError{device}
	}
	return address, err
}

// adminDevice shows the GPUs behind an offer as they are, and changes nothing. VFs made for claims
// are left out: they come and go, and their node numbers pass to others.
func (n *Node) adminDevice(gpus offer.Set, name string) (device cdi.Device, missing error) {
	device.Mode = v1alpha2.ModeMonitor
	for _, uid := range gpus.Behind(name) {
		function, err := hang.Call(n.guard, uid, func() (cdi.Function, error) { return n.adminFunction(gpus[uid]) })
		if missing = errors.Join(missing, err); err == nil {
			device.Functions = append(device.Functions, function)
		}
	}
	return device, missing
}

func (n *Node) adminFunction(gpu offer.GPU) (cdi.Function, error) {
	function, err := n.function(names.Address(gpu.UID), gpu.MemoryMiB, gpu.Millicores)
	for _, mei := range n.config.Machine.MEINodes(function.Address) {
		if node, err := n.deviceNode(mei); err == nil {
			function.Firmware = append(function.Firmware, node)
		}
	}
	return function, err
}

func (n *Node) function(address string, memoryMiB, millicores uint64) (function cdi.Function, err error) {
	function = cdi.Function{Address: address, MemoryMiB: memoryMiB, Millicores: millicores}
	if driver, _ := n.config.Machine.Function(address).Driver(); pci.IsVFIO(driver) {
		return function, fmt.Errorf("%s is bound to %s, so only a VM can have it", address, driver)
	}
	nodes := n.config.Machine.Nodes(address)
	if nodes.Render == "" {
		return function, fmt.Errorf("%s has no render node", address)
	}
	if function.Render, err = n.deviceNode(path.Join("dri", nodes.Render)); err == nil && nodes.Card != "" {
		function.Card, err = n.deviceNode(path.Join("dri", nodes.Card))
	}
	return function, err
}

func (n *Node) vfioFunction(address string, memoryMiB, millicores uint64) (cdi.Function, error) {
	function := cdi.Function{Address: address, MemoryMiB: memoryMiB, Millicores: millicores}
	paths, err := n.config.Machine.Function(address).VFIONodes()
	for _, name := range paths {
		node, missing := n.deviceNode(name)
		function.VFIO, err = append(function.VFIO, node), errors.Join(err, missing)
	}
	return function, err
}

func (n *Node) deviceNode(name string) (cdi.Node, error) {
	info, err := fs.Stat(n.config.Machine.Devfs, name)
	if err != nil {
		return cdi.Node{}, fmt.Errorf("find device node: %w", err)
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok || info.Mode()&fs.ModeCharDevice == 0 {
		return cdi.Node{}, fmt.Errorf("%s in the devfs root is not a character device", name)
	}
	return cdi.Node{Path: name, Major: unix.Major(stat.Rdev), Minor: unix.Minor(stat.Rdev)}, nil
}
