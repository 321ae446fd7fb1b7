package offer

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

// The reasons of the findings that come of settings, and of VFs that someone else made.
const (
	ReasonExcluded   = "ExcludedBySettings"
	ReasonLimited    = "LimitedBySettings"
	ReasonUnmet      = "SettingNotPossible"
	ReasonForeignVFs = "ForeignVFs"
)

const changeRule = "change plugin.rules in the Helm values"

// Build returns what a machine should offer, and why it offers no more. ownsVFs reports whether the
// VFs of the GPU at a PCI address are ours. known is what was published before: it supplies a memory
// size that cannot be measured now.
func Build(inventory discovery.Inventory, known Set, ownsVFs func(address string) bool, rules Rules, features Features) (Set, []v1alpha2.Finding) {
	set := Set{}
	var findings []v1alpha2.Finding
	excluded := map[string]bool{}
	for _, found := range inventory.GPUs {
		if found.ParentAddress != "" && ownsVFs(found.ParentAddress) {
			continue
		}
		b := builder{found: found, gpu: describe(found), config: rules.For(found), features: features}
		if before := known[b.gpu.UID]; !b.gpu.MemoryKnown && before.MemoryKnown && b.gpu.ParentUID == "" {
			b.gpu.MemoryMiB, b.gpu.MemoryKnown = before.MemoryMiB, true
		}
		// A parent comes before its VFs.
		excluded[found.Address] = b.config.Exclude || excluded[found.ParentAddress]
		if excluded[found.Address] {
			b.find(ReasonExcluded, "a rule excludes it", changeRule)
		} else {
			b.build(found.NumVFs > 0 && !ownsVFs(found.Address))
			set[b.gpu.UID] = b.gpu
		}
		findings = append(findings, b.findings...)
	}
	set.limitShares()
	return set, findings
}

func describe(found discovery.GPU) GPU {
	gpu := GPU{
		UID:         names.UID(found.Address, found.DeviceID),
		DeviceID:    found.DeviceID,
		SubVendorID: found.SubVendorID,
		SubDeviceID: found.SubDeviceID,
		Driver:      found.Driver,
		Integrated:  found.Integrated,
		Millicores:  sriov.Millicores,
		NUMANode:    found.NUMANode,
		PCIeRoot:    found.PCIeRoot,
		MaxVFs:      found.MaxVFs,
	}
	if found.MemoryMiB != nil {
		gpu.MemoryMiB, gpu.MemoryKnown = *found.MemoryMiB, true
	}
	if found.ParentAddress != "" {
		gpu.ParentUID, gpu.VFIndex = names.UID(found.ParentAddress, found.ParentDeviceID), found.VFIndex
		gpu.Millicores = max(1, gpu.Millicores/uint64(max(1, found.Siblings)))
	}
	return gpu
}

type builder struct {
	found    discovery.GPU
	config   Config
	features Features

	gpu      GPU
	findings []v1alpha2.Finding
}

func (b *builder) find(reason, cause, fix string) {
	b.findings = append(b.findings, v1alpha2.Finding{PCIAddress: b.found.Address, Reason: reason, Cause: cause, Cure: fix})
}

func (b *builder) build(foreignVFs bool) {
	b.gpu.Policy, b.gpu.PolicyResource = b.config.Policy, b.config.PolicyResource
	if foreignVFs {
		b.find(ReasonForeignVFs, fmt.Sprintf("someone else has made %d VFs on it, which are offered in its place", b.found.NumVFs),
			"to have VFs made on demand, write 0 to its sriov_numvfs once they are idle")
		return
	}
	if b.found.OnVFIO() {
		b.buildForVMs()
		return
	}
	wantsVFs := b.features.Sharing && !b.features.NoVFs && b.config.allows(UseVF)
	// Whoever makes no VFs need not hear how the machine would have to change for them.
	b.findings = append(b.findings, slices.DeleteFunc(slices.Clone(b.found.Findings), func(f v1alpha2.Finding) bool {
		return !wantsVFs && (f.Reason == discovery.ScrubUnknown || f.Reason == discovery.NoVFSpace)
	})...)
	if slices.ContainsFunc(b.found.Findings, func(f v1alpha2.Finding) bool {
		return f.Reason == discovery.NoDeviceNode || f.Reason == discovery.BeyondBAR
	}) {
		return
	}
	if b.config.Uses != nil {
		b.find(ReasonLimited, fmt.Sprintf("a rule allows only %v", b.config.Uses), changeRule)
	}
	forVMs := b.features.VFIO && b.config.allows(UseVFIO)
	if forVMs {
		b.findings = append(b.findings, b.found.VFIOFindings()...)
		b.gpu.VFIODriver = b.found.VFIODriver
	}

	// A budget stands in for memory that a GPU has not, or does not tell of.
	memory := cmp.Or(b.gpu.MemoryMiB, b.config.MemoryBudgetMiB)
	if b.config.allows(UseWhole) && !b.found.AdminOnly {
		b.addWhole(memory)
	}
	if b.features.Sharing && b.config.allows(UseShared) && !b.found.AdminOnly {
		b.addShared(memory)
	}
	if wantsVFs && b.gpu.MemoryKnown && b.found.MaxVFs > 0 {
		b.addVFs(forVMs && b.found.NoVFIOForVFs == nil)
	}
}

// buildForVMs is for a function that an admin has bound to VFIO.
func (b *builder) buildForVMs() {
	switch {
	case !b.features.VFIO:
		b.findings = append(b.findings, b.found.Findings...)
	case !b.config.allows(UseVFIO) || !b.config.allows(UseWhole):
		b.find(ReasonLimited, fmt.Sprintf("it is bound to %s, and a rule allows only %v", b.found.Driver, b.config.Uses), changeRule)
	case b.found.NoVFIO != nil:
		b.findings = append(b.findings, *b.found.NoVFIO)
	default:
		b.gpu.VFIODriver = b.found.VFIODriver
		b.addWhole(cmp.Or(b.gpu.MemoryMiB, b.config.MemoryBudgetMiB))
		b.gpu.Offers[0].VMOnly = true
	}
}

func (b *builder) addWhole(memoryMiB uint64) {
	b.add("", Offer{
		Mode: v1alpha2.ModeWhole, VFIO: b.gpu.VFIODriver != "",
		MemoryMiB: sriov.Range{Total: memoryMiB}, Millicores: sriov.Range{Total: b.gpu.Millicores},
	})
}

func (b *builder) add(suffix string, offer Offer) {
	offer.Name = names.Device(b.gpu.UID) + suffix
	b.gpu.Offers = append(b.gpu.Offers, offer)
}

func (b *builder) addVFs(forVMs bool) {
	hardware := sriov.GPU{DeviceID: uint16(b.gpu.DeviceID), MemoryMiB: b.gpu.MemoryMiB, Support: b.found.SRIOV}
	sizing := hardware.Sizing(b.config.Sizing)
	counts := slices.Compact(slices.Sorted(slices.Values(b.config.VFCounts)))
	if len(counts) == 0 {
		counts = hardware.DefaultCounts(sizing)
	}
	if len(counts) == 0 {
		b.find(ReasonUnmet, "none of the default numbers of VFs suits it", "set vfCounts for it")
	}
	if sizing == sriov.Equal && b.config.DefaultVF != (sriov.Size{}) {
		b.find(ReasonUnmet, "its VFs are all of one size, so the default VF size does not apply", "set vfCounts to choose their size")
	}
	for _, count := range counts {
		partition, err := hardware.Partition(count, sizing)
		if err != nil {
			b.find(ReasonUnmet, fmt.Sprintf("it is not offered with %d VFs: %v", count, err), "change vfCounts for it")
			continue
		}
		b.add("-vf"+strconv.Itoa(count), Offer{
			Mode: v1alpha2.ModeVF, VFCount: count, Sizing: sizing, VFIO: forVMs,
			MemoryMiB:  withDefault(partition.MemoryMiB, b.config.DefaultVF.MemoryMiB),
			Millicores: withDefault(partition.Millicores, b.config.DefaultVF.Millicores),
		})
	}
}

// withDefault makes the nearest valid amount at or above wanted the default.
func withDefault(r sriov.Range, wanted uint64) sriov.Range {
	if wanted > 0 && r.Step > 0 {
		r.Default = min(r.Max, r.Min+(max(wanted, r.Min)-r.Min+r.Step-1)/r.Step*r.Step)
	}
	return r
}

// IsHarmless reports whether a finding is no fault: it tells how a GPU was built, or what the admin chose.
func IsHarmless(finding v1alpha2.Finding) bool {
	switch finding.Reason {
	case discovery.NoSRIOVHardware, discovery.NoSRIOVDriver, discovery.DrivesConsole, discovery.AdminOnly, discovery.UnsafeUnbind,
		ReasonExcluded, ReasonLimited, ReasonForeignVFs:
		return true
	}
	return false
}
