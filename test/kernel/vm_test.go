//go:build kernel

package kernel

import (
	"io"
	"os"
	"path"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/pci"
)

// From the kernel's include/uapi/linux/vfio.h.
const (
	vfioSetIOMMU          = 0x3b66
	vfioGroupSetContainer = 0x3b68
	vfioGroupGetDeviceFD  = 0x3b6a
	vfioType1v2IOMMU      = 3
)

func holdGroup(t *testing.T, f pci.Function) io.Closer { return openGroup(t, f) }

// holdDevice opens a function as a VMM does, and then closes all but the device's own descriptor.
func holdDevice(t *testing.T, f pci.Function) io.Closer {
	group, container := openGroup(t, f), openNode(t, "vfio/vfio")
	assert.NoError(t, unix.IoctlSetPointerInt(int(group.Fd()), vfioGroupSetContainer, int(container.Fd())))
	assert.NoError(t, unix.IoctlSetInt(int(container.Fd()), vfioSetIOMMU, vfioType1v2IOMMU))
	name, err := unix.BytePtrFromString(f.Address)
	assert.NoError(t, err)
	device, _, errno := unix.Syscall(unix.SYS_IOCTL, group.Fd(), vfioGroupGetDeviceFD, uintptr(unsafe.Pointer(name)))
	if errno != 0 {
		t.Fatalf("get %s from its group: %v", f.Address, errno)
	}
	assert.NoError(t, group.Close())
	assert.NoError(t, container.Close())
	return os.NewFile(device, f.Address)
}

func openGroup(t *testing.T, f pci.Function) *os.File {
	nodes, err := f.VFIONodes()
	assert.NoError(t, err)
	return openNode(t, nodes[0])
}

func openNode(t *testing.T, node string) *os.File {
	file, err := os.OpenFile(path.Join("/dev", node), os.O_RDWR, 0)
	assert.NoError(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return file
}
