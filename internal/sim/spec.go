package sim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/snapshot/record"
)

// Limits of a machine description.
const (
	maxGPUs          = 32
	maxDiscreteVFs   = 63
	maxIntegratedVFs = 7
	minMemoryMiB     = 512
	maxMemoryMiB     = 1 << 20
	maxNUMANode      = 1023
)

// address is a PCI domain followed by a 16-bit routing ID.
type address uint32

const (
	oneBus            address = 0x100
	integratedAddress address = 0x010
	networkAddress    address = 0x100
	consoleAddress    address = 0x200
	firstGPUAddress   address = 0x300
)

func (a address) bus() uint32    { return uint32(a) >> 8 & 0xff }
func (a address) domain() uint32 { return uint32(a) >> 16 }

func (a address) String() string {
	return fmt.Sprintf("%04x:%02x:%02x.%d", a.domain(), a.bus(), uint32(a)>>3&0x1f, uint32(a)&7)
}

func parseAddress(text string) (address, bool) {
	var domain, bus, slot, function address
	_, err := fmt.Sscanf(text, "%x:%x:%x.%x", &domain, &bus, &slot, &function)
	a := domain<<16 | bus<<8 | slot<<3 | function
	return a, err == nil && a.String() == text
}

// spec is one PCI GPU with every default filled in.
type spec struct {
	Preset
	address     address
	kernel      string
	totalVFs    int
	numaNode    int
	existingVFs int
	debugfs     bool
	noVFSpace   bool
	bootVGA     bool
	sharedGroup bool
	fixedVFBAR  bool
	adminOnly   bool
	// bootDriver and vfBootDriver take the place of the GPU's own driver at boot.
	bootDriver, vfBootDriver string

	// The rest is set only for a GPU from a snapshot.
	recorded           *record.Function
	vfOffset, vfStride address
	window             *uint64
}

func (s spec) vfAddress(index int) address {
	return s.address + max(s.vfOffset, 1) + max(s.vfStride, 1)*address(index)
}

func (s spec) vfDeviceID() DeviceID {
	if s.recorded != nil {
		if id, err := strconv.ParseUint(s.recorded.Sysfs.Value("sriov_vf_device"), 16, 16); err == nil {
			return DeviceID(id)
		}
	}
	return s.DeviceID
}

func (s spec) onXe() bool { return strings.HasPrefix(s.kernel, driverXe) }

func (s spec) driverName() string {
	if s.onXe() {
		return driverXe
	}
	return driverI915
}

// managesVFs reports whether the driver acts as a PF driver.
func (s spec) managesVFs() bool { return s.totalVFs > 0 && s.kernel != KernelI915Upstream }

func (s spec) hasSRIOVAdmin() bool { return s.onXe() && s.kernel != KernelXe618 }

// fromXe71 is true of the kernels that have vram_quota.
func (s spec) fromXe71() bool { return s.kernel == KernelXe71 || s.kernel == KernelXe72 }

// gtCount counts GTs. The first Tiles of them own their tile's memory; a media GT follows.
func (s spec) gtCount() int {
	if s.mediaGT {
		return s.Tiles + 1
	}
	return s.Tiles
}

func (s spec) tileOf(gt int) int { return gt % s.Tiles }

func (s spec) tileVRAM() uint64 { return uint64(s.MemoryMiB) * mib / uint64(s.Tiles) }

// vfWindow is the address space reserved for the VRAM BARs of all VFs.
func (s spec) vfWindow() uint64 {
	if s.noVFSpace {
		return 0
	}
	return ptr.Deref(s.window, uint64(max(s.MaxVFs, s.totalVFs))*s.vfBAR)
}

// specs validates m and expands it to one spec for each PCI GPU.
func (m Machine) specs() ([]spec, error) {
	if m.Snapshot != nil {
		specs, _, err := recordedSpecs(m.Snapshot)
		return specs, err
	}
	var specs []spec
	var problems []error
	taken := map[address]bool{}
	for i, g := range m.GPUs {
		first, errs := g.spec()
		for _, err := range errs {
			problems = append(problems, fmt.Errorf("gpus[%d].%w", i, err))
		}
		if len(errs) > 0 {
			continue
		}
		for n := range address(max(g.Count, 1) * first.GPUsPerCard) {
			s := first
			if s.address != 0 {
				s.address += n * oneBus
				if taken[s.address] || s.address.domain() != first.address.domain() || s.address.bus() < first.address.bus() {
					problems = append(problems, fmt.Errorf("gpus[%d].address: %s is not free", i, s.address))
				}
				taken[s.address] = true
			}
			specs = append(specs, s)
		}
		if len(specs) > maxGPUs {
			problems = append(problems, fmt.Errorf("gpus: a machine holds at most %d PCI GPUs", maxGPUs))
			break
		}
	}
	next := firstGPUAddress
	for i := range specs {
		for ; specs[i].address == 0; next += oneBus {
			if !taken[next] {
				specs[i].address = next
			}
		}
	}
	return specs, errors.Join(problems...)
}

// spec applies g to its preset. Each error starts with the name of a field.
func (g GPU) spec() (spec, []error) {
	preset, ok := findPreset(fold(g.Preset))
	if !ok {
		return spec{}, []error{fmt.Errorf("preset: %q is not one of %s", g.Preset, presetNames())}
	}
	s := spec{
		Preset:      preset,
		kernel:      cmp.Or(fold(g.Kernel), preset.Kernels[0]),
		totalVFs:    ptr.Deref(g.MaxVFs, preset.MaxVFs),
		numaNode:    ptr.Deref(g.NUMANode, 0),
		existingVFs: g.ExistingVFs,
		debugfs:     ptr.Deref(g.Debugfs, true),
		noVFSpace:   g.BIOSWithoutVFSpace,
		bootVGA:     g.BootVGA,
		sharedGroup: g.SharedIOMMUGroup,
		fixedVFBAR:  g.FixedVFBAR,
		adminOnly:   g.AdminOnly,
	}
	s.DeviceID = cmp.Or(g.DeviceID, preset.DeviceID)
	s.MemoryMiB = cmp.Or(g.MemoryMiB, preset.MemoryMiB)

	var errs []error
	between := func(field string, value, low, high int) {
		if value < low || value > high {
			errs = append(errs, fmt.Errorf("%s: %d is not between %d and %d", field, value, low, high))
		}
	}
	if !slices.Contains(preset.Kernels, s.kernel) {
		errs = append(errs, fmt.Errorf("kernel: %q is not one of %s, the kernels of %s",
			g.Kernel, strings.Join(preset.Kernels, ", "), preset.Name))
	}
	between("numaNode", s.numaNode, -1, maxNUMANode)
	vfLimit := maxDiscreteVFs
	if preset.discrete() {
		between("count", cmp.Or(g.Count, 1), 1, maxGPUs)
		between("memoryMiB", s.MemoryMiB, minMemoryMiB, maxMemoryMiB)
	} else {
		vfLimit, s.address = maxIntegratedVFs, integratedAddress
		if g.Count != 0 && g.Count != 1 {
			errs = append(errs, errors.New("count: a machine has only one integrated GPU"))
		}
		if g.MemoryMiB != 0 {
			errs = append(errs, errors.New("memoryMiB: an integrated GPU has no VRAM"))
		}
	}
	if preset.MaxVFs == 0 && s.totalVFs != 0 {
		errs = append(errs, fmt.Errorf("maxVFs: %s has no SR-IOV", preset.Name))
	} else {
		between("maxVFs", s.totalVFs, 0, vfLimit)
	}
	if s.existingVFs != 0 && (!s.managesVFs() || s.noVFSpace) {
		errs = append(errs, errors.New("existingVFs: this GPU cannot enable VFs"))
	} else {
		between("existingVFs", s.existingVFs, 0, max(s.totalVFs, 0))
	}
	if s.noVFSpace && !s.onXe() && s.managesVFs() {
		// The out-of-tree drivers decline to be a PF.
		s.totalVFs = 0
	}
	if s.adminOnly && (s.kernel != KernelXe72 || !s.managesVFs()) {
		errs = append(errs, fmt.Errorf("adminOnly: only a PF on %s can be that", KernelXe72))
	}
	switch driver := fold(g.Driver); {
	case driver == "":
	case driver != driverVFIO && (driver != driverXeVFIO || !s.hasSRIOVAdmin()):
		errs = append(errs, fmt.Errorf("driver: %q is not %s, or %s on xe from 6.19", g.Driver, driverVFIO, driverXeVFIO))
	case s.existingVFs > 0:
		s.vfBootDriver = driver
	default:
		s.bootDriver = driver
	}
	if text := fold(g.Address); text != "" && (preset.discrete() || text != integratedAddress.String()) {
		s.address, ok = parseSlotAddress(text)
		if !ok {
			errs = append(errs, fmt.Errorf("address: %q is not of the form 0000:4d:00.0 with a bus from 03 to ff", g.Address))
		}
	}
	return s, errs
}

// parseSlotAddress accepts the first function of a bus that the machine does not use itself.
func parseSlotAddress(text string) (address, bool) {
	a, ok := parseAddress(text)
	return a, ok && a%oneBus == 0 && a.bus() >= firstGPUAddress.bus()
}
