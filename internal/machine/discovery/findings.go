package discovery

import (
	"errors"
	"fmt"
	"slices"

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
	DrivesConsole   = "DrivesConsole"
	UnusableGroup   = "UnusableIOMMUGroup"
	NoVFIODriver    = "NoVFIODriver"
)

func finding(reason, cause, cure string) *v1alpha2.Finding {
	return &v1alpha2.Finding{Reason: reason, Cause: cause, Cure: cure}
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
	cure := "if nothing else needs it, unbind it, clear its driver_override and bind xe or i915"
	if pci.IsVFIO(driver) {
		cure = "none is needed if a claim has it for a VM, and an unbind hangs while a VM has it open; " + cure
	}
	return finding(OtherDriver, fmt.Sprintf("it is bound to %s, not to xe or i915", driver), cure)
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

func noSRIOV(driver string, capable bool) *v1alpha2.Finding {
	switch {
	case !capable:
		return finding(NoSRIOVHardware, "it shows no SR-IOV capability, so it has no VFs",
			"none is needed for whole and shared use; if the model should have VFs, switch SR-IOV on in the BIOS, update its firmware, and run outside a VM")
	case driver == drm.I915:
		return finding(NoSRIOVDriver, "this i915 cannot make VFs",
			"use Intel's backport or i915-sriov-dkms with i915.enable_guc=3 and i915.max_vfs, or xe where it supports the GPU")
	}
	return finding(NoSRIOVDriver, "this xe cannot make VFs on it, or cannot give them time slices",
		"use Linux 6.19 or later (or on 6.18 mount debugfs, which lockdown closes), and do not set xe.max_vfs=0")
}

func noVFSpace() *v1alpha2.Finding {
	return finding(NoVFSpace, "the BIOS has left no address space for its VFs",
		"switch on SR-IOV and Above 4G Decoding in the BIOS, or boot with pci=realloc")
}

func drivesConsole() *v1alpha2.Finding {
	return finding(DrivesConsole, "it drives the console, so no VM can have it whole", "make another GPU the primary display in the BIOS, or give VMs its VFs")
}

func unusableGroup(err error) *v1alpha2.Finding {
	cure := "move the card to a slot with ACS; if the other device is its audio function, bind that to vfio-pci"
	if errors.Is(err, pci.ErrNoIOMMU) {
		cure = "switch on VT-d in the BIOS, and boot with intel_iommu=on"
	}
	return finding(UnusableGroup, fmt.Sprintf("no VM can have it, because %v", err), cure)
}

func noVFIODriver(xeVF bool) *v1alpha2.Finding {
	if xeVF {
		return finding(NoVFIODriver, "no VM can have a VF of it, because no VFIO driver is loaded with which a VF's scrub can be awaited",
			"load xe-vfio-pci (Linux 6.19 or later), or load vfio-pci and mount debugfs (6.19 or later too, and not under lockdown)")
	}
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
