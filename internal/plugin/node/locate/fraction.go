package locate

import (
	"cmp"
	"fmt"
	"io/fs"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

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
