package discovery

import (
	"cmp"
	"errors"

	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/drm"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/pci"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

var errNoACS = errors.New("a bridge above it lacks ACS, so its VFs would share its IOMMU group")

// VFIODriver returns the driver through which a VM can have a function now, or why there is none.
// With [sriov.ErrScrubUnknown], nothing else is in the way, and the driver is returned too.
func VFIODriver(machine drm.Machine, address string) (string, error) {
	s := NewScanner(machine, clock.RealClock{})
	gpu, err := s.readLinks(address, nil)
	if err != nil {
		return "", err
	}
	driver, obstacle := s.vfioDriver(gpu)
	switch {
	case obstacle == nil:
		return driver, nil
	case obstacle.Reason == ScrubUnknown:
		return driver, sriov.ErrScrubUnknown
	default:
		return "", errors.New(obstacle.Cause)
	}
}

// readBoundToVFIO reads what can be known without a DRM driver.
func (s scanner) readBoundToVFIO(gpu *GPU) {
	if gpu.Integrated {
		gpu.MemoryMiB = new(uint64(0))
	}
	gpu.NumVFs = s.Function(gpu.Address).NumVFs()
	gpu.find(boundToVFIO(gpu.Driver))
	s.readVFIO(gpu)
}

func (s scanner) readVFIO(gpu *GPU) {
	gpu.VFIODriver, gpu.NoVFIO = s.vfioDriver(*gpu)
	if gpu.NoVFIO != nil {
		gpu.VFIODriver = ""
	}
	// Whatever keeps a GPU from having a group of its own does the same to its VFs, except for the
	// other functions of its card.
	function := s.Function(gpu.Address)
	group := function.CheckGroup()
	switch {
	case gpu.MaxVFs == 0:
	case errors.Is(group, pci.ErrNoIOMMU) || function.LacksIsolation():
		gpu.NoVFIOForVFs = unusableGroup(cmp.Or(group, errNoACS))
	case gpu.SRIOV.VFIODriver == "":
		gpu.NoVFIOForVFs = noVFIODriver()
	}
	for _, finding := range []*v1alpha2.Finding{gpu.NoVFIO, gpu.NoVFIOForVFs} {
		if finding != nil {
			finding.PCIAddress = gpu.Address
		}
	}
}

// vfioDriver returns the driver for giving a function to a VM whole, and what is in the way.
func (s scanner) vfioDriver(gpu GPU) (driver string, obstacle *v1alpha2.Finding) {
	function, isVF := s.Function(gpu.Address), gpu.ParentAddress != ""
	parentDriver, _ := s.Function(gpu.ParentAddress).Driver()
	switch {
	case gpu.OnVFIO():
		driver = gpu.Driver
	case isVF && parentDriver == drm.Xe && function.HasDriver(pci.XeVFIO):
		driver = pci.XeVFIO
	default:
		driver = pci.VFIO
	}
	console, _ := sysfs.ReadUint(s.Sysfs, sysfs.Device(gpu.Address, "boot_vga"))
	group := function.CheckGroup()
	switch {
	case console == 1 && !gpu.OnVFIO():
		return driver, drivesConsole()
	case group != nil:
		return driver, unusableGroup(group)
	case !function.HasDriver(driver):
		return driver, noVFIODriver()
	case isVF && gpu.Driver == drm.I915 && MustStayBound(s.Machine, gpu.ParentAddress):
		return driver, unsafeUnbindForVM()
	case isVF && !s.host.CanScrub(gpu.ParentAddress):
		return driver, scrubUnknownForVM(parentDriver)
	}
	return driver, nil
}
