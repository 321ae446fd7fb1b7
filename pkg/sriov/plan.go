package sriov

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/pci"
)

// Size is what a claim gets of a VF, within the ranges of the GPU's [Partition].
type Size struct {
	MemoryMiB  uint64
	Millicores uint64
	// VFIO binds the VF to [Support.VFIODriver], for a VM.
	VFIO bool
}

// Layout is the state that a GPU should have. A VF that is neither held nor to be provisioned
// ends up scrubbed, unbound and without a quota; under [ScrubUnknown], only unbound.
type Layout struct {
	// Count is the number of VFs to have enabled.
	Count int
	// Held lists the VFs that must not be touched.
	Held []int
	// Provision lists the VFs to make ready for a new tenant: scrubbed, sized and bound.
	Provision map[int]Size
	// Restore is what the PF goes back to when it has no VFs: its settings before the first.
	Restore Settings
	// ReclaimVFIO lets VFs that are not held be taken back from VFIO. Apply still refuses one that a
	// process has open.
	ReclaimVFIO bool
}

// Change takes a GPU to a layout.
type Change struct {
	Address string
	// Steps is empty if the GPU has the layout already.
	Steps []Step
	// Fallback, if set, is the layout to go to when a step fails.
	Fallback *Layout
}

// Plan returns the change that gives pf the wanted layout.
//
// Linux changes a VF count only by way of zero, so Plan returns [ErrInUse] if the count differs
// while a VF is held. It does the same rather than take a VF from another driver, unless the layout
// reclaims it.
func Plan(pf PF, want Layout) (Change, error) {
	if err := check(pf, want); err != nil {
		return Change{}, fmt.Errorf("plan %d VFs on %s: %w", want.Count, pf.Address, err)
	}
	p := planner{pf: pf, want: want, profile: profileOf(pf.DeviceID)}
	p.renews = pf.NumVFs != want.Count || slices.ContainsFunc(slices.Collect(maps.Keys(want.Provision)), pf.isSpent)
	p.release()
	if want.Count == 0 {
		p.settle(want.Restore)
		return Change{Address: pf.Address, Steps: p.steps}, nil
	}
	p.provision()

	change := Change{Address: pf.Address, Steps: p.steps}
	if len(want.Provision) > 0 {
		change.Fallback = &Layout{Restore: want.Restore, ReclaimVFIO: true}
		if pf.NumVFs == want.Count {
			change.Fallback.Count, change.Fallback.Held = want.Count, want.Held
		}
	}
	return change, nil
}

func check(pf PF, want Layout) error {
	switch {
	case pf.Interface == "":
		return ErrUnsupported
	case want.Count < 0 || want.Count > pf.TotalVFs:
		return fmt.Errorf("the GPU's limit is %d", pf.TotalVFs)
	case want.Count != pf.NumVFs && len(want.Held) > 0:
		return fmt.Errorf("%w: a claim holds VF %d of the present %d", ErrInUse, want.Held[0], pf.NumVFs)
	case want.Count != pf.NumVFs && want.Count > 0 && len(want.Provision) == 0:
		// With no quota staged, xe would divide the memory by itself.
		return errors.New("VFs are enabled only to provision one")
	}
	for _, index := range slices.Sorted(maps.Keys(want.Provision)) {
		switch {
		case index < 0 || index >= want.Count:
			return fmt.Errorf("there is no VF %d", index)
		case slices.Contains(want.Held, index):
			return fmt.Errorf("%w: a claim holds VF %d", ErrInUse, index)
		case pf.isSpent(index) && len(want.Held) > 0:
			return fmt.Errorf("%w, so VF %d can have no other tenant while a claim holds VF %d", ErrScrubUnknown, index, want.Held[0])
		case want.Provision[index].VFIO && pf.VFIODriver == "":
			return fmt.Errorf("no VFIO driver that is loaded can give VF %d to a VM safely", index)
		}
	}
	for index, vf := range pf.VFs {
		// A crash during a scrub leaves the VF with the driver that it was lent to.
		reclaimed := want.ReclaimVFIO && pci.IsVFIO(vf.Driver) || pf.Scrub == ScrubVFIO && vf.Driver == pci.XeVFIO
		if vf.Driver != "" && vf.Driver != pf.Driver && !reclaimed && !slices.Contains(want.Held, index) {
			return fmt.Errorf("%w: VF %d is bound to %s", ErrInUse, index, vf.Driver)
		}
	}
	return nil
}

// isSpent reports whether a VF can be scrubbed only by removing all of them.
func (pf PF) isSpent(index int) bool {
	return pf.Scrub == ScrubUnknown && pf.VFs[index].used()
}

type planner struct {
	pf      PF
	want    Layout
	profile profile
	// renews is true if the VFs that exist are removed first.
	renews bool
	steps  []Step
}

func (p *planner) add(step Step) { p.steps = append(p.steps, step) }

// scrub resets all the VFs before it waits for any, so that their scrubs overlap.
func (p *planner) scrub(indexes []int) {
	for _, op := range []Op{Reset, AwaitScrub} {
		for _, index := range indexes {
			p.add(Step{Op: op, VF: index})
		}
	}
}

// release empties every VF that is not held. Memory is scrubbed before it is given back.
func (p *planner) release() {
	var used []int
	if p.pf.NumVFs > 0 && p.renews {
		// This unbinds and resets them all, and waits for their scrubs.
		p.add(Step{Op: SetNumVFs, Count: 0})
	} else {
		for index, vf := range p.notHeld {
			if vf.Driver != "" {
				p.add(Step{Op: Unbind, VF: index})
			}
			if vf.used() && !p.pf.isSpent(index) {
				used = append(used, index)
			}
		}
		p.scrub(used)
	}
	// Quotas outlast their VFs on i915, and on xe above the last count.
	for index, vf := range p.notHeld {
		if p.pf.isSpent(index) && !p.renews {
			continue
		}
		if vf.Quota != (Quota{}) {
			p.add(Step{Op: SetQuota, VF: index})
		}
		if vf.Slice != (TimeSlice{}) {
			p.add(Step{Op: SetSlice, VF: index})
		}
		if vf.Override != "" && slices.Contains(used, index) {
			p.add(Step{Op: ClearOverride, VF: index})
		}
	}
}

func (p *planner) notHeld(yield func(int, VF) bool) {
	for index, vf := range p.pf.VFs {
		if !slices.Contains(p.want.Held, index) && !yield(index, vf) {
			return
		}
	}
}

func (p *planner) settle(want Settings) {
	if p.pf.Autoprobe != want.Autoprobe {
		p.add(Step{Op: SetAutoprobe, On: want.Autoprobe})
	}
	// Some kernels take the PF's time slice away with its VFs.
	if p.pf.Slice != want.Slice || p.renews && p.pf.NumVFs > 0 && want.Slice != (TimeSlice{}) {
		p.add(Step{Op: SetPFSlice, Slice: want.Slice})
	}
	if p.pf.Interface == I915Prelim && p.pf.AutoProvisioning != want.AutoProvisioning {
		p.add(Step{Op: SetAutoProvisioning, On: want.AutoProvisioning})
	}
}

func (p *planner) provision() {
	// Autoprobe is off because a VF's driver reads its size once, when it binds.
	p.settle(Settings{Slice: p.profile.pfSlice})

	indexes := slices.Sorted(maps.Keys(p.want.Provision))
	if p.pf.Sizable {
		for _, index := range indexes {
			p.add(Step{Op: SetQuota, VF: index, Quota: p.quota(p.want.Provision[index])})
		}
	}
	if p.renews {
		p.add(Step{Op: SetNumVFs, Count: p.want.Count})
	}
	// i915 clears memory when it allocates a quota. xe does not, though it clears each of a container's buffers.
	if p.pf.Sizable && p.pf.Interface != I915Prelim && p.pf.Scrub != ScrubUnknown {
		p.scrub(indexes)
	}
	for _, index := range indexes {
		size := p.want.Provision[index]
		p.add(Step{Op: SetSlice, VF: index, Slice: p.profile.slice(size.Millicores)})
		// Only the PF's own driver can tell the size of a VF that has no quota to read.
		if !size.VFIO || !p.pf.Sizable {
			p.bind(index, "")
			p.add(Step{Op: Verify, VF: index, Quota: Quota{MemoryBytes: size.MemoryMiB * mib}})
		}
		if size.VFIO && !p.pf.Sizable {
			p.add(Step{Op: Unbind, VF: index})
			p.scrub([]int{index})
		}
		if size.VFIO {
			p.bind(index, p.pf.VFIODriver)
		}
	}
}

// bind sets an override first: with autoprobe off, the kernel binds no VF without one.
func (p *planner) bind(index int, driver string) {
	p.add(Step{Op: SetOverride, VF: index, Driver: driver})
	p.add(Step{Op: Bind, VF: index, Driver: driver})
}

// quota divides all but memory evenly, so that VFs of any sizes can replace each other.
func (p *planner) quota(size Size) Quota {
	quota := Quota{MemoryBytes: size.MemoryMiB * mib}
	if p.pf.Interface == I915Prelim {
		count := uint64(p.want.Count)
		quota.GGTTBytes = min(ggttBytes, p.pf.GGTTBytes) / count / (2 * mib) * (2 * mib)
		quota.Contexts = contextsPerVF
		quota.Doorbells = doorbells / count
	}
	return quota
}
