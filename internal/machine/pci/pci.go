// Package pci does what Linux offers for any PCI function: SR-IOV, driver binding and VFIO.
package pci

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
)

// IntegratedSlot starts the address of the GPU in Intel's processors.
const IntegratedSlot = "0000:00:02."

// Bus is a machine's PCI bus.
type Bus struct {
	Sysfs sysfs.FS
	Devfs fs.FS
}

// Function is a PCI function. Its methods return the kernel's errors in their chain.
type Function struct {
	Bus
	Address string
}

// Function returns the function at an address, which need not exist.
func (b Bus) Function(address string) Function {
	return Function{Bus: b, Address: address}
}

// HasDriver reports whether a driver's module is loaded.
func (b Bus) HasDriver(driver string) bool {
	return sysfs.Exists(b.Sysfs, path.Join("bus/pci/drivers", driver))
}

func (f Function) file(elem ...string) string { return sysfs.Device(f.Address, elem...) }

func (f Function) write(name, value string) error { return f.Sysfs.WriteFile(name, []byte(value)) }

// Gone reports whether the function has left the bus. A sysfs that cannot be read says nothing of that.
func (f Function) Gone() bool {
	_, err := fs.Stat(f.Sysfs, f.file())
	return errors.Is(err, fs.ErrNotExist) && sysfs.Exists(f.Sysfs, sysfs.PCIDevices)
}

// Driver returns the bound driver, or "".
func (f Function) Driver() (string, error) {
	return sysfs.LinkName(f.Sysfs, f.file("driver"))
}

// Override returns the only driver that may bind, or "" if any may.
func (f Function) Override() (string, error) {
	driver, err := sysfs.ReadString(f.Sysfs, f.file("driver_override"))
	if driver == "(null)" {
		driver = ""
	}
	return driver, err
}

// SetOverride sets what Override returns. Unlike new_id, it does not touch the function's siblings.
func (f Function) SetOverride(driver string) error {
	return f.write(f.file("driver_override"), driver+"\n")
}

// Bind binds a driver. A VF whose parent has autoprobe off needs an override first.
func (f Function) Bind(driver string) error {
	return f.write(path.Join("bus/pci/drivers", driver, "bind"), f.Address)
}

// Unbind takes the function from its driver, if it has one. It returns [ErrInVM] rather than make
// a write that would block, beyond any signal, until a VM lets go.
func (f Function) Unbind() error {
	driver, err := f.Driver()
	if err != nil || driver == "" {
		return err
	}
	if err := f.CheckNotInVM(); err != nil {
		return err
	}
	return f.write(path.Join("bus/pci/drivers", driver, "unbind"), f.Address)
}

// Reset starts a function-level reset.
func (f Function) Reset() error {
	return f.write(f.file("reset"), "1")
}

// SetAutoprobe says whether the kernel binds new VFs by itself.
func (f Function) SetAutoprobe(on bool) error {
	return f.write(f.file("sriov_drivers_autoprobe"), sysfs.Flag(on))
}

// SetNumVFs enables VFs, or with 0 removes them. Like Unbind, it returns [ErrInVM] rather than block.
func (f Function) SetNumVFs(count int) error {
	for index := range f.NumVFs() {
		vf, err := f.VF(index)
		if err == nil && count == 0 {
			err = vf.CheckNotInVM()
		}
		if err != nil {
			return err
		}
	}
	return f.write(f.file("sriov_numvfs"), strconv.Itoa(count))
}

// NumVFs counts links, because a read of sriov_numvfs blocks for as long as a write to it does.
func (f Function) NumVFs() int {
	return len(sysfs.Numbered(f.Sysfs, f.file(), "virtfn"))
}

// VF returns an enabled VF by its index from 0, or fs.ErrNotExist.
func (f Function) VF(index int) (Function, error) {
	address, err := sysfs.LinkName(f.Sysfs, f.file("virtfn"+strconv.Itoa(index)))
	if err == nil && address == "" {
		err = fmt.Errorf("find VF %d of %s: %w", index, f.Address, fs.ErrNotExist)
	}
	return f.Function(address), err
}

// Parent returns the address of a VF's PF, and its index there. In a VM, a VF has none.
func (f Function) Parent() (address string, index int, isVF bool) {
	address, _ = sysfs.LinkName(f.Sysfs, f.file("physfn"))
	if address == "" {
		return "", 0, false
	}
	for ; ; index++ {
		vf, err := f.Function(address).VF(index)
		if err != nil || vf.Address == f.Address {
			return address, index, true
		}
	}
}

// Suspended reports whether the function is in runtime suspend, from which most questions wake it.
func (f Function) Suspended() bool {
	status, _ := sysfs.ReadString(f.Sysfs, f.file("power/runtime_status"))
	return status == "suspended"
}

// The BARs of an Intel GPU. An integrated one's VFs may have only the first.
const (
	RegisterBAR = 0
	MemoryBAR   = 2
)

// VFWindow returns the size of the address range that was set aside at boot for one BAR of all VFs.
// It is 0 if there is none, and not known if the kernel does not list the range.
func (f Function) VFWindow(bar int) (size uint64, known bool) {
	// Six BARs and the ROM come first.
	return f.BAR(7 + bar)
}

// BAR is VFWindow for a BAR of the function's own.
func (f Function) BAR(line int) (size uint64, known bool) {
	text, _ := sysfs.ReadString(f.Sysfs, f.file("resource"))
	lines := strings.Split(text, "\n")
	if len(lines) <= line {
		return 0, false
	}
	var start, end uint64
	if _, err := fmt.Sscanf(lines[line], "%v %v", &start, &end); err != nil {
		return 0, false
	}
	// A range that found no room keeps its size, and starts at 0.
	if start == 0 || end < start {
		return 0, true
	}
	return end - start + 1, true
}
