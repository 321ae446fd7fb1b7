package sim

import (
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
	priority        string
	stopped, paused bool
	resets          int

	// users have left data in the VF that no scrub is clearing, and leaving have data that one is.
	users, leaving []string
	// fresh marks VRAM that xe allocated without clearing it.
	fresh     bool
	scrubbing bool
	scrubEnds time.Time
}

// reset starts the scrub that follows a function level reset.
func (v *vf) reset() {
	v.settle()
	v.resets++
	v.stopped, v.paused = false, false
	v.leaving, v.users = slices.Concat(v.leaving, v.users), v.tenants()
	v.scrubbing, v.scrubEnds = true, v.gpu.host.now().Add(v.gpu.host.delays.Scrub)
}

// settle ends a scrub whose time is up. Doing this on demand saves a timer and a goroutine.
func (v *vf) settle() {
	if v.scrubbing && !v.gpu.host.now().Before(v.scrubEnds) {
		v.endScrub()
	}
}

func (v *vf) endScrub() { v.scrubbing, v.leaving, v.fresh = false, nil, false }

func (v *vf) awaitScrub() {
	if v.settle(); !v.scrubbing {
		return
	}
	h, awaited := v.gpu.host, v.resets
	h.sleep(min(v.scrubEnds.Sub(h.now()), h.delays.ScrubWait))
	if v.scrubbing && v.resets == awaited {
		v.endScrub()
	}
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

// control carries out a command to the firmware about an enabled VF.
func (v *vf) control(command string) error {
	switch {
	case !slices.Contains([]string{"stop", "pause", "resume", "reset"}, command):
		return syscall.EINVAL
	case v.gpu.refusesAsWedged():
		return syscall.ECANCELED
	case v.device == nil:
		return syscall.EIO
	case command == "reset":
		v.device.checkIdle(ResetWhileOpen)
		v.reset()
		v.awaitScrub()
	case command == "stop" && v.stopped, command == "pause" && v.paused:
		return syscall.ESTALE
	case command == "stop":
		v.stopped = true
	case v.stopped, command == "resume" && !v.paused:
		return syscall.EPERM
	default:
		v.paused = command == "pause"
	}
	return nil
}

// trigger is a file that runs a command when it is given a true value.
func (v *vf) trigger(command string) *node {
	return toggle(nil, func(on bool) error {
		if !on {
			return nil
		}
		return v.control(command)
	})
}

func distinct(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}
