package observer

import (
	"strings"

	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
)

type vfID struct{ bootID, address string }

// use is who was last seen on a VF, and how often it had been reset by then.
type use struct {
	owner  string
	resets int
}

func (o *Observer) checkResets(id gpuID, bootID string, gpu sim.GPUStatus) {
	for _, vf := range gpu.VFs {
		if len(vf.Tenants) == 0 {
			continue
		}
		key, now := vfID{bootID, vf.Address}, use{o.owner(vf.Tenants[0]), vf.Resets}
		if last, used := o.lastUses[key]; used && last.owner != now.owner && last.resets == now.resets {
			o.breach(Scrubbed, "VF %d of %s passed from %s to %s without a reset", vf.Index, id, last.owner, now.owner)
		}
		o.lastUses[key] = now
	}
}

// checkViolations covers what happens between samples, since the kernel sees every write.
func (o *Observer) checkViolations(node string, machine sim.Status) {
	judged := min(o.violations[machine.BootID], len(machine.Violations))
	for _, violation := range machine.Violations[judged:] {
		if !o.withinOneClaim(violation) && !o.isOfStrays(violation, o.now) {
			o.breach(invariantOf(violation.Kind), "the kernel of %s saw %s", node, violation)
		}
	}
	o.violations[machine.BootID] = len(machine.Violations)
}

// withinOneClaim recognizes a VF that passes between pods which share it by name. The kernel cannot
// know that they are one tenant.
func (o *Observer) withinOneClaim(violation sim.Violation) bool {
	reader, writers, found := dirtIn(violation)
	return found && len(o.owners(append(writers, reader))) == 1
}

// dirtIn returns who can read whose data, if that is what a violation is about.
func dirtIn(violation sim.Violation) (reader string, writers []string, found bool) {
	reader, rest, found := strings.Cut(violation.Detail, " can read data of ")
	return reader, strings.Split(rest, ", "), found && violation.Kind == sim.OpenedWhileDirty
}

func invariantOf(kind sim.ViolationKind) Invariant {
	switch kind {
	case sim.EnabledWhilePFOpen, sim.NoTimeSlice, sim.SmallBAR:
		return Exclusive
	case sim.FreedWhileDirty, sim.FreedWhileScrubbing, sim.BoundWhileScrubbing, sim.OpenedWhileDirty, sim.UnscrubbedForVFIO:
		return Scrubbed
	}
	return Undisturbed
}
