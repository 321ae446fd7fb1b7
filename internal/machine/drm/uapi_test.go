//go:build kernel

package drm

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"unsafe"

	"github.com/google/go-cmp/cmp"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
)

func TestUAPI(t *testing.T) {
	include := os.Getenv("UAPI_INCLUDE")
	if include == "" {
		t.Fatal("UAPI_INCLUDE must name a directory that has the kernel's drm/xe_drm.h: use make test-kernel")
	}
	program := filepath.Join(t.TempDir(), "uapi")
	outputOf(t, "gcc", "-Wall", "-Werror", "-I", include, "-o", program, "testdata/uapi.c")

	t.Run("requests", func(t *testing.T) {
		headers := map[string]uintptr{}
		for line := range strings.Lines(string(outputOf(t, program))) {
			name, text, _ := strings.Cut(strings.TrimSpace(line), "\t")
			value, err := strconv.ParseUint(text, 10, 64)
			assert.NoError(t, err)
			headers[name] = uintptr(value)
		}
		if diff := cmp.Diff(headers, requestLayouts()); diff != "" {
			t.Errorf("-headers +ours:\n%s", diff)
		}
	})
	for _, driver := range []string{Xe, I915} {
		t.Run(driver+" reply", func(t *testing.T) {
			total, visible, err := sumRegions(outputOf(t, program, driver), driver)
			if err != nil || total != 0x3000000030 || visible != 0x300000003 {
				t.Errorf("got %#x, %#x, %v; want the sums of the two tiles in testdata/uapi.c", total, visible, err)
			}
		})
	}
}

func requestLayouts() map[string]uintptr {
	var (
		xe   xeRequest
		i915 i915Request
		item i915Item
	)
	ours := map[string]uintptr{
		"DRM_IOCTL_XE_DEVICE_QUERY":       xeDeviceQuery,
		"DRM_XE_DEVICE_QUERY_MEM_REGIONS": xeQueryMemRegions,
		"DRM_IOCTL_I915_GEM_THROTTLE":     i915Throttle,
		"DRM_IOCTL_I915_QUERY":            i915Query,
		"DRM_I915_QUERY_MEMORY_REGIONS":   i915QueryMemoryRegions,
		"sizeof drm_xe_device_query":      unsafe.Sizeof(xe),
		"sizeof drm_i915_query":           unsafe.Sizeof(i915),
		"sizeof drm_i915_query_item":      unsafe.Sizeof(item),
	}
	field := func(name string, offset, size uintptr) { ours["offset "+name], ours["sizeof "+name] = offset, size }
	field("drm_xe_device_query.query", unsafe.Offsetof(xe.query), unsafe.Sizeof(xe.query))
	field("drm_xe_device_query.size", unsafe.Offsetof(xe.size), unsafe.Sizeof(xe.size))
	field("drm_xe_device_query.data", unsafe.Offsetof(xe.data), unsafe.Sizeof(xe.data))
	field("drm_i915_query.num_items", unsafe.Offsetof(i915.numItems), unsafe.Sizeof(i915.numItems))
	field("drm_i915_query.items_ptr", unsafe.Offsetof(i915.items), unsafe.Sizeof(i915.items))
	field("drm_i915_query_item.query_id", unsafe.Offsetof(item.queryID), unsafe.Sizeof(item.queryID))
	field("drm_i915_query_item.length", unsafe.Offsetof(item.length), unsafe.Sizeof(item.length))
	field("drm_i915_query_item.data_ptr", unsafe.Offsetof(item.data), unsafe.Sizeof(item.data))
	return ours
}

func outputOf(t *testing.T, name string, args ...string) []byte {
	t.Helper()
	command := exec.CommandContext(t.Context(), name, args...)
	command.Stderr = t.Output()
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return output
}
