package fdinfo

import (
	"io/fs"

	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/hang"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
)

// Residency has the milliseconds for which each part (GT) of a GPU has rested, by its file. A client's time may be
// counted only once its context leaves the engine, so only this shows work that goes on without a break.
type Residency map[string]uint64

// NeverRested reports whether some part of the GPU has been awake ever since an earlier reading.
func (r Residency) NeverRested(earlier Residency) bool {
	for file, rested := range r {
		// It stays 0 on a GPU that cannot rest, which says nothing of its work.
		if rested > 0 && rested == earlier[file] {
			return true
		}
	}
	return false
}

// ResidencyReader is not safe for concurrent use.
type ResidencyReader struct {
	sysfs fs.FS
	guard *hang.Guard
}

// NewResidencyReader returns a reader of the RC6 residency of xe and i915.
func NewResidencyReader(sysfs fs.FS, clock clock.Clock) ResidencyReader {
	return ResidencyReader{sysfs, hang.NewGuard(clock)}
}

// Read returns the residency by PCI address. A read wakes the GPU, so it takes only those that a pod has open.
func (r ResidencyReader) Read(readings map[string]Reading) map[string]Residency {
	all := map[string]Residency{}
	for _, reading := range readings {
		for id := range reading.Clients {
			if _, done := all[id.Address]; !done {
				all[id.Address], _ = hang.Call(r.guard, id.Address, func() (Residency, error) { return r.read(id.Address), nil })
			}
		}
	}
	return all
}

func (r ResidencyReader) read(address string) Residency {
	residency := Residency{}
	for _, pattern := range []string{"tile*/gt*/gtidle/idle_residency_ms", "drm/card*/gt/gt*/rc6_residency_ms"} {
		files, _ := fs.Glob(r.sysfs, sysfs.Device(address, pattern))
		for _, file := range files {
			if rested, err := sysfs.ReadUint(r.sysfs, file); err == nil {
				residency[file] = rested
			}
		}
	}
	return residency
}
