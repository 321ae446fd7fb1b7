package discovery

import (
	"errors"
	"fmt"
	"slices"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/catalog"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/drm"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/pci"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// The reasons of findings.
const (
	Unreadable    = "GPUUnreadable"
	NoAnswer      = "GPUNotAnswering"
	NoDriver      = "NoKernelDriver"
	OtherDriver   = "OtherKernelDriver"
	Survivability = "SurvivabilityMode"
	NoRenderNode  = "NoRenderNode"
	NoDeviceNode  = "NoDeviceNode"
	MemoryUnknown = "MemoryUnknown"
	// NoSRIOVHardware is no fault: most consumer cards are like that.
	NoSRIOVHardware = "NoSRIOVCapability"
	NoSRIOVDriver   = "DriverWithoutSRIOV"
	NoVFSpace       = "NoVFAddressSpace"
	ScrubUnknown    = "VFScrubUnknown"
	UnsafeUnbind    = "VFUnbindUnsafe"
	BeyondBAR       = "VFLargerThanBAR"
	AdminOnly       = "AdminOnlyPF"
	BoundToVFIO     = "BoundToVFIO"
	DrivesConsole   = "DrivesConsole"
	UnusableGroup   = "UnusableIOMMUGroup"
	NoVFIODriver    = "NoVFIODriver"
)

func finding(reason, cause, fix string) *v1alpha2.Finding {
	return &v1alpha2.Finding{Reason: reason, Cause: cause, Cure: fix}
}

func (g *GPU) find(finding *v1alpha2.Finding) {
	finding.PCIAddress = g.Address
	g.Findings = append(g.Findings, *finding)
}

func unreadable(err error) *v1alpha2.Finding {
	return finding(Unreadable, fmt.Sprintf("its sysfs files are unreadable: %v", err), "look in the kernel log (dmesg) for errors of this device")
}

func noAnswer() *v1alpha2.Finding {
	return finding(NoAnswer, "a read of it hangs in the kernel, so its offers stay as they were", "look in dmesg for a hung task; if it lasts, reboot")
}

func noDriver(id DeviceID) *v1alpha2.Finding {
	return finding(NoDriver, "no kernel driver is bound to it",
		fmt.Sprintf("load xe or i915 and install its firmware (on Talos, the extension of that name); if dmesg asks for it, "+
			"use a newer kernel or boot with xe.force_probe=%04[1]x or i915.force_probe=%04[1]x", uint16(id)))
}

func otherDriver(driver string) *v1alpha2.Finding {
	return finding(OtherDriver, fmt.Sprintf("it is bound to %s, not to xe or i915", driver),
		"if nothing else needs it, unbind it, clear its driver_override and bind xe or i915")
}

func boundToVFIO(driver string) *v1alpha2.Finding {
	return finding(BoundToVFIO, fmt.Sprintf("it is bound to %s, so only a VM can have it", driver),
		"for VMs, set the Helm value classes.vfio.enabled=true; for containers, unbind it once no VM has it open, clear its driver_override and bind xe or i915")
}

func adminOnly() *v1alpha2.Finding {
	return finding(AdminOnly, "xe runs it as an admin-only PF, which does no work itself, so only its VFs are offered",
		"none is needed for VFs; for whole and shared use, unbind it, write 0 to sriov/admin_only_pf in xe's configfs and bind it again")
}

func survivability() *v1alpha2.Finding {
	return finding(Survivability, "xe has put it in survivability mode, because its firmware failed", "flash its firmware (with fwupd or igsc), then reboot")
}

func noRenderNode(driver string) *v1alpha2.Finding {
	return finding(NoRenderNode, driver+" has made no render node for it", "remove nomodeset from the kernel's command line, and look in dmesg for missing firmware")
}

func noDeviceNode(render string) *v1alpha2.Finding {
	return finding(NoDeviceNode, "the devfs root has no dri/"+render, "give the plugin the host's /dev; if the node is itself a container, pass /dev/dri into it")
}

func memoryUnknown(err error) *v1alpha2.Finding {
	return finding(MemoryUnknown, fmt.Sprintf("the size of its memory is unknown, so it has no VFs and no memory to share: %v", err),
		"run with access to its device nodes, or set memoryBudgetMiB for it")
}

func noSRIOVHardware() *v1alpha2.Finding {
	return finding(NoSRIOVHardware, "it shows no SR-IOV capability, so it has no VFs",
		"none is needed for whole and shared use; if the model should have VFs, switch SR-IOV on in the BIOS, update its firmware, and run outside a VM")
}

func noSRIOVDriver(gpu GPU, noSpace bool) *v1alpha2.Finding {
	cause, fix := "this i915 cannot make VFs", "use Intel's backport with i915.max_vfs, or xe where it supports the GPU"
	entry, _ := catalog.Lookup(uint16(gpu.DeviceID))
	switch {
	case gpu.Driver == drm.Xe:
		cause = "this xe cannot make VFs on it, or cannot give them time slices"
		fix = "use Linux 6.19 or later (or on 6.18 mount debugfs, which lockdown closes), and do not set xe.max_vfs=0"
	case gpu.Integrated:
		fix = "use i915-sriov-dkms with i915.enable_guc=3 and i915.max_vfs=7, or xe where it supports the GPU"
	case entry.Family == "Data Center Max":
		fix = "use Intel's backport with i915.max_vfs and i915.enable_iaf=0, which turns Xe Link off"
	}
	if noSpace {
		fix += "; also switch on SR-IOV in the BIOS"
	}
	return finding(NoSRIOVDriver, cause, fix)
}

func noVFSpace() *v1alpha2.Finding {
	return finding(NoVFSpace, "the BIOS has left no address space for its VFs",
		"in the BIOS, switch on SR-IOV and Above 4G Decoding, and set the high MMIO size to 1024 GiB or more")
}

const awaitScrubs = "switch on the IOMMU, run modprobe xe-vfio-pci and list it in /etc/modules-load.d; or mount debugfs, which Secure Boot closes"

func scrubUnknown() *v1alpha2.Finding {
	return finding(ScrubUnknown, "it gets no VFs, because nothing tells when a VF's memory is scrubbed", awaitScrubs)
}

func scrubUnknownForVM(parentDriver string) *v1alpha2.Finding {
	fix := "write 0 to its parent's sriov_numvfs once the VFs are idle; the plugin then makes VFs for VMs, with new memory for each"
	if parentDriver == drm.Xe {
		fix = awaitScrubs
	}
	return finding(ScrubUnknown, "no VM can have it, because nothing tells when its memory is scrubbed", fix)
}

func unsafeUnbind() *v1alpha2.Finding {
	return finding(UnsafeUnbind, "it gets no VFs, because unbinding i915-sriov-dkms from one can crash the host on Meteor and Arrow Lake",
		"none is needed for whole and shared use; VFs that you enable at boot are offered, and never unbound")
}

func unsafeUnbindForVM() *v1alpha2.Finding {
	return finding(UnsafeUnbind, "no VM can have it, because unbinding i915-sriov-dkms from it can crash the host on Meteor and Arrow Lake",
		"at boot, write 0 to its parent's sriov_drivers_autoprobe before you enable the VFs, and bind this one to vfio-pci")
}

func beyondBAR(memoryMiB, barMiB uint64) *v1alpha2.Finding {
	return finding(BeyondBAR, fmt.Sprintf("its %d MiB reach past its BAR of %d MiB, into the next VF's", memoryMiB, barMiB),
		"enable fewer VFs, or give this one less memory")
}

func drivesConsole() *v1alpha2.Finding {
	return finding(DrivesConsole, "it drives the console, so no VM can have it whole", "make another GPU the primary display in the BIOS, or give VMs its VFs")
}

func unusableGroup(err error) *v1alpha2.Finding {
	fix := "move the card to a slot with ACS; if the other device is its audio function, bind that to vfio-pci"
	if errors.Is(err, pci.ErrNoIOMMU) {
		fix = "switch on VT-d in the BIOS, and boot with intel_iommu=on"
	}
	return finding(UnusableGroup, fmt.Sprintf("no VM can have it, because %v", err), fix)
}

func noVFIODriver() *v1alpha2.Finding {
	return finding(NoVFIODriver, "no VM can have it, because vfio-pci is not loaded", "run modprobe vfio-pci, and list it in /etc/modules-load.d")
}

// VFIOFindings says why no VM can have the GPU, or its VFs.
func (g *GPU) VFIOFindings() []v1alpha2.Finding {
	var findings []v1alpha2.Finding
	for _, finding := range []*v1alpha2.Finding{g.NoVFIO, g.NoVFIOForVFs} {
		if finding != nil && !slices.Contains(findings, *finding) {
			findings = append(findings, *finding)
		}
	}
	return findings
}

// ExplainVFIO adds each GPU's VFIO findings to its others.
func (i Inventory) ExplainVFIO() {
	for at := range i.GPUs {
		i.GPUs[at].Findings = append(i.GPUs[at].Findings, i.GPUs[at].VFIOFindings()...)
	}
}
