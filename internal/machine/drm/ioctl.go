package drm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"unsafe"
)

// The layouts below are those of the kernel's include/uapi/drm/xe_drm.h and i915_drm.h on 64-bit
// machines. Pointers are typed as such, so that the Go runtime keeps track of them.

const (
	xeDeviceQuery     = 0xc0286440
	xeQueryMemRegions = 1

	i915Query              = 0xc0106479
	i915QueryMemoryRegions = 4

	// Both drivers lay a region out alike, as far as it is read here.
	regionSize         = 88
	regionTotalAt      = 8
	regionCPUVisibleAt = 24
	// classLocal is VRAM in both drivers; class 0 is system memory.
	classLocal = 1
)

type xeRequest struct {
	_     uint64
	query uint32
	size  uint32
	data  *byte
	_     [2]uint64
}

type i915Request struct {
	numItems uint32
	_        uint32
	items    *i915Item
}

type i915Item struct {
	queryID uint64
	length  int32
	_       uint32
	data    *byte
}

// query fills reply, and returns the size that the reply needs. An empty one only asks for that.
type query func(fd uintptr, reply []byte) (int, error)

type ioctlQuerier struct{ dir string }

func (q ioctlQuerier) QueryMemory(node, driver string) (total, cpuVisible uint64, err error) {
	file, err := os.OpenFile(filepath.Join(q.dir, node), os.O_RDWR, 0)
	if err != nil {
		return 0, 0, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()

	ask := queryXe
	if driver == I915 {
		ask = queryI915
	}
	reply, err := fetch(file.Fd(), ask)
	if err != nil {
		return 0, 0, fmt.Errorf("query %s: %w", node, err)
	}
	return sumRegions(reply, driver)
}

// fetch asks twice, because xe takes only a buffer of exactly the right size.
func fetch(fd uintptr, ask query) ([]byte, error) {
	size, err := ask(fd, nil)
	if err != nil {
		return nil, err
	}
	reply := make([]byte, size)
	_, err = ask(fd, reply)
	return reply, err
}

func queryXe(fd uintptr, reply []byte) (int, error) {
	request := xeRequest{query: xeQueryMemRegions, size: uint32(len(reply)), data: unsafe.SliceData(reply)}
	err := ioctl(fd, xeDeviceQuery, unsafe.Pointer(&request))
	return int(request.size), err
}

func queryI915(fd uintptr, reply []byte) (int, error) {
	item := i915Item{queryID: i915QueryMemoryRegions, length: int32(len(reply)), data: unsafe.SliceData(reply)}
	if err := ioctl(fd, i915Query, unsafe.Pointer(&i915Request{numItems: 1, items: &item})); err != nil {
		return 0, err
	}
	// i915 reports the failure of an item in its length.
	if item.length < 0 {
		return 0, syscall.Errno(-item.length)
	}
	return int(item.length), nil
}

// sumRegions adds up the local regions of a reply; a GPU has one per tile.
func sumRegions(reply []byte, driver string) (total, cpuVisible uint64, err error) {
	header := 8
	if driver == I915 {
		header = 16
	}
	if len(reply) < header {
		return 0, 0, fmt.Errorf("a reply of %d bytes has no header", len(reply))
	}
	count := int(binary.NativeEndian.Uint32(reply))
	if len(reply) < header+count*regionSize {
		return 0, 0, fmt.Errorf("a reply of %d bytes cannot hold %d regions", len(reply), count)
	}
	if count == 0 && driver == Xe {
		return 0, 0, ErrNoRegions
	}
	for i := range count {
		region := reply[header+i*regionSize:]
		if binary.NativeEndian.Uint16(region) == classLocal {
			total += binary.NativeEndian.Uint64(region[regionTotalAt:])
			cpuVisible += binary.NativeEndian.Uint64(region[regionCPUVisibleAt:])
		}
	}
	return total, cpuVisible, nil
}
