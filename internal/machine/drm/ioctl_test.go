package drm

import (
	"encoding/binary"
	"slices"
	"testing"
	"unsafe"
)

func TestLayoutsAreTheKernels(t *testing.T) {
	for name, test := range map[string]struct{ got, want uintptr }{
		"xe request":            {unsafe.Sizeof(xeRequest{}), 40},
		"xe query":              {unsafe.Offsetof(xeRequest{}.query), 8},
		"xe size":               {unsafe.Offsetof(xeRequest{}.size), 12},
		"xe data":               {unsafe.Offsetof(xeRequest{}.data), 16},
		"size in xe's number":   {xeDeviceQuery >> 16 & 0x3fff, unsafe.Sizeof(xeRequest{})},
		"i915 request":          {unsafe.Sizeof(i915Request{}), 16},
		"i915 items":            {unsafe.Offsetof(i915Request{}.items), 8},
		"i915 item":             {unsafe.Sizeof(i915Item{}), 24},
		"i915 length":           {unsafe.Offsetof(i915Item{}.length), 8},
		"i915 data":             {unsafe.Offsetof(i915Item{}.data), 16},
		"size in i915's number": {i915Query >> 16 & 0x3fff, unsafe.Sizeof(i915Request{})},
	} {
		if test.got != test.want {
			t.Errorf("%s: got %d, want %d", name, test.got, test.want)
		}
	}
}

func header(size int, count uint32) []byte {
	return append(binary.NativeEndian.AppendUint32(nil, count), make([]byte, size-4)...)
}

func region(class uint16, total, visible uint64) []byte {
	data := slices.Repeat([]byte{0xff}, 88)
	binary.NativeEndian.PutUint16(data, class)
	binary.NativeEndian.PutUint64(data[8:], total)
	binary.NativeEndian.PutUint64(data[24:], visible)
	return data
}

func TestSumRegions(t *testing.T) {
	system, tile := region(0, 999, 999), region(1, 8<<30, 256<<20)
	for name, test := range map[string]struct {
		driver         string
		reply          []byte
		total, visible uint64
		fails          bool
	}{
		"xe adds up tiles":               {driver: Xe, reply: slices.Concat(header(8, 3), system, tile, tile), total: 16 << 30, visible: 512 << 20},
		"i915 has a longer header":       {driver: I915, reply: slices.Concat(header(16, 2), system, tile), total: 8 << 30, visible: 256 << 20},
		"system memory is not counted":   {driver: Xe, reply: slices.Concat(header(8, 1), system)},
		"an admin-only PF has no size":   {driver: Xe, reply: header(8, 0), fails: true},
		"an empty reply is an error":     {driver: Xe, fails: true},
		"a truncated region is an error": {driver: I915, reply: slices.Concat(header(16, 1), tile[:87]), fails: true},
		"an absurd count is an error":    {driver: Xe, reply: header(8, 1<<32-1), fails: true},
	} {
		t.Run(name, func(t *testing.T) {
			total, visible, err := sumRegions(test.reply, test.driver)
			if total != test.total || visible != test.visible || (err != nil) != test.fails {
				t.Errorf("got %d, %d, %v", total, visible, err)
			}
		})
	}
}

func TestFetchAsksForTheSizeFirst(t *testing.T) {
	var sizes []int
	reply, err := fetch(0, func(_ uintptr, reply []byte) (int, error) {
		sizes = append(sizes, len(reply))
		return 96, nil
	})
	if err != nil || len(reply) != 96 || !slices.Equal(sizes, []int{0, 96}) {
		t.Errorf("asked with buffers of %v, and got %d bytes and %v", sizes, len(reply), err)
	}
}
