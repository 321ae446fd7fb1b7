package sim

import (
	"cmp"
	"slices"
	"syscall"
	"time"
)

// slowScrubSeconds is above the second that a careless driver would allow, and below xe's limit.
const slowScrubSeconds = 3

// reset starts the scrub that follows a function level reset. An integrated GPU has nothing to scrub.
func (v *vf) reset() {
	g, h := v.gpu, v.gpu.host
	v.settle()
	v.resets++
	duration := h.delays.Scrub
	if f := h.trip(FaultScrubSlow, v.name, g.pf.name); f != nil {
		duration = time.Duration(cmp.Or(f.Value, slowScrubSeconds)) * time.Second
	}
	if !g.discrete() {
		duration = 0
	}
	v.scrubFails = h.trip(FaultScrubFails, v.name, g.pf.name) != nil
	v.leaving, v.users = slices.Concat(v.leaving, v.users), v.tenants()
	v.scrubbing, v.scrubEnds = true, h.now().Add(duration)
}

// settle ends a scrub whose time is up. Doing this on demand saves a timer and a goroutine.
func (v *vf) settle() {
	if !v.scrubbing || v.gpu.host.now().Before(v.scrubEnds) {
		return
	}
	v.scrubbing = false
	if !v.scrubFails {
		v.leaving, v.fresh = nil, false
		clear(v.halts)
	}
}

// awaitScrub waits for as long as xe does.
func (v *vf) awaitScrub() error {
	h := v.gpu.host
	v.settle()
	if v.scrubbing {
		h.sleep(min(v.scrubEnds.Sub(h.now()), h.delays.ScrubWait))
	}
	switch v.settle(); {
	case v.scrubbing:
		return syscall.ETIMEDOUT
	case v.scrubFails:
		return syscall.EIO
	}
	return nil
}

// outlastScrub waits without a limit.
func (v *vf) outlastScrub() {
	v.settle()
	if v.scrubbing {
		v.gpu.host.sleep(v.scrubEnds.Sub(v.gpu.host.now()))
		v.settle()
	}
}

// resetAndWait is xe's reset in debugfs. It joins a reset that is under way, which 7.2 calls an error.
func (v *vf) resetAndWait() error {
	v.device.checkIdle(ResetWhileOpen)
	v.settle()
	joined := v.scrubbing
	if !joined {
		v.reset()
	}
	err := v.awaitScrub()
	if joined && v.gpu.kernel == KernelXe72 || err != nil && v.gpu.gtCount() > 1 {
		return syscall.EUCLEAN
	}
	return err
}
