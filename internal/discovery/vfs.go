package discovery

import (
	"path"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/catalog"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/drm"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/pci"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

func (s scanner) readVFs(gpu *GPU) {
	function := s.Function(gpu.Address)
	if gpu.ParentAddress != "" {
		// With one tile the backport has shrunk it to its BAR, and xe never maps more.
		bar, known := function.BAR(pci.MemoryBAR)
		if known && gpu.Driver == drm.I915 && ptr.Deref(gpu.MemoryMiB, 0) > bar>>20 {
			gpu.find(beyondBAR(*gpu.MemoryMiB, bar>>20))
		}
		return
	}
	gpu.NumVFs = function.NumVFs()
	autoprobe, _ := sysfs.ReadUint(s.Sysfs, sysfs.Device(gpu.Address, "sriov_drivers_autoprobe"))
	gpu.Autoprobe = autoprobe != 0

	support, err := s.host.Support(gpu.Address)
	registers, listed := function.VFWindow(pci.RegisterBAR)
	memory, _ := function.VFWindow(pci.MemoryBAR)
	noSpace := listed && (registers == 0 || memory == 0 && !gpu.Integrated)
	switch {
	case err != nil:
		gpu.find(unreadable(err))
	case !sysfs.Exists(s.Sysfs, sysfs.Device(gpu.Address, "sriov_totalvfs")):
		gpu.find(noSRIOVHardware())
	case noSpace && (support.Interface != "" || !gpu.Integrated):
		// Without the space, i915 looks like a driver that has no SR-IOV. Most integrated GPUs lack
		// both, which is no fault.
		gpu.find(noVFSpace())
	case support.Interface == "":
		gpu.find(noSRIOVDriver(*gpu, noSpace))
	case support.Scrub == sriov.ScrubUnknown:
		gpu.find(scrubUnknown())
	case MustStayBound(s.Machine, gpu.Address):
		gpu.find(unsafeUnbind())
	default:
		gpu.SRIOV, gpu.MaxVFs = support, support.TotalVFs
	}
}

// MustStayBound reports whether unbinding i915 from a VF of a GPU can crash the host. On Meteor and
// Arrow Lake, i915-sriov-dkms then unmaps a table that it never mapped. Unlike the backport, it has no
// link named iov.
func MustStayBound(machine drm.Machine, address string) bool {
	s := scanner{Machine: machine}
	id, _ := s.deviceID(address)
	entry, _ := catalog.Lookup(id)
	card := sysfs.Device(address, "drm", s.Nodes(address).Card)
	return (strings.HasPrefix(entry.Model, "Meteor Lake") || strings.HasPrefix(entry.Model, "Arrow Lake")) &&
		sysfs.Exists(s.Sysfs, path.Join(card, "prelim_iov")) && !sysfs.Exists(s.Sysfs, path.Join(card, "iov"))
}
