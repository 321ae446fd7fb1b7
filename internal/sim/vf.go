package sim

import (
	"cmp"
	"slices"
	"syscall"
	"time"
)

// vf is a possible VF. Its quotas and the state of its memory outlast the PCI device.
type vf struct {
	gpu *gpu
	// index counts from 0, like virtfn<i>. The drivers' own files count from 1.
	index int
	name  string
	// device is nil while the VF is not enabled.
	device   *device
	existing bool
	gts      []share
	// priority is the scheduling priority on xe.
	priority string
	// halts has "stop" or "pause" for each GT on which the VF does not run.
	halts  map[int]string
	resets int
	// pastBusy is the engine time of the tenants that have left.
	pastBusy time.Duration

	// users have left data in the VF that no scrub is clearing, and leaving have data that one is.
	users, leaving []string
	// fresh marks VRAM that xe allocated without clearing it.
	fresh     bool
	scrubbing bool
	scrubEnds time.Time
	// scrubFails is true if the last scrub leaves the memory as it was.
	scrubFails bool
}

// dirtiedBy lists the tenants whose data the VF still holds.
func (v *vf) dirtiedBy() []string {
	v.settle()
	return distinct(slices.Concat(v.leaving, v.users))
}

func (v *vf) tenants() []string {
	if v.device == nil {
		return nil
	}
	return v.device.tenants()
}

// allGTs stands for a command that the driver gives on each GT.
const allGTs = -1

// control carries out a command to the firmware about an enabled VF.
func (v *vf) control(gt int, command string) error {
	switch {
	case !slices.Contains([]string{"stop", "pause", "resume", "reset"}, command):
		return syscall.EINVAL
	case v.gpu.refusesAsWedged():
		return syscall.ECANCELED
	case v.device == nil:
		return syscall.EIO
	case command == "reset":
		return v.resetAndWait()
	case gt != allGTs:
		return v.controlGT(gt, command)
	}
	var failure error
	for gt := range v.gts {
		if err := v.controlGT(gt, command); failure != nil && v.gpu.onXe() {
			failure = syscall.EUCLEAN
		} else {
			failure = cmp.Or(failure, err)
		}
	}
	return failure
}

func (v *vf) controlGT(gt int, command string) error {
	v.settle()
	switch halt := v.halts[gt]; {
	case halt == command:
		return syscall.ESTALE
	case command == "resume" && halt != "pause", command == "pause" && halt == "stop":
		return syscall.EPERM
	case v.gpu.onXe() && v.scrubbing:
		// The end of the reset cancels the command.
		return cmp.Or(v.awaitScrub(), error(syscall.ECANCELED))
	case command == "resume":
		delete(v.halts, gt)
	default:
		v.halts[gt] = command
	}
	return nil
}

func (v *vf) isHalted() bool {
	v.settle()
	return len(v.halts) > 0
}

// trigger is a file that runs a command when it is given a true value.
func (v *vf) trigger(command string) *node {
	return toggle(nil, func(on bool) error {
		if !on {
			return nil
		}
		return v.control(allGTs, command)
	})
}

func distinct(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}
