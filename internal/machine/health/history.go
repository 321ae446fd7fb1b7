package health

import (
	"fmt"
	"maps"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
)

const (
	// coolingCelsius is how far below its limit a hot GPU must get.
	coolingCelsius = 5
	// Errors that are counted, and VFs that are not tried, show no recovery. Their reasons stay this
	// many times longer than others.
	pcieErrorHolds = 10
	vfFailureHolds = 4
	// adviceDelay is ample time for a wedge's uevent to come, after a reading has shown the wedge.
	adviceDelay = 2 * time.Second
)

// history is what has been seen of one GPU. Its methods do no I/O.
type history struct {
	// active is by reason.
	active      map[string]fault
	fatalErrors *uint64
	// announcedWedged is from a uevent. It stands until a rebind, or until the GPU answers.
	announcedWedged bool
	// wedged is as of the last reading, while the reason stays for longer. advice is the uevent's.
	wedged bool
	advice string
	// adviceDue is when to stop waiting for the uevent.
	adviceDue time.Time
}

type fault struct {
	// message is from the first sighting, so that a changing figure causes no writes.
	message  string
	lastSeen time.Time
}

func (c *history) note(reason, message string, now time.Time) {
	earlier, active := c.active[reason]
	if active && earlier.message != "" {
		message = earlier.message
	}
	c.active[reason] = fault{message: message, lastSeen: now}
}

// needsWaking reports whether the GPU has a fault that sleep does not fix.
func (c *history) needsWaking() bool {
	_, wedged := c.active[names.ReasonWedged]
	_, critical := c.active[names.ReasonCritical]
	return c.announcedWedged || wedged || critical
}

// needsRecovery waits for the kernel's advice, which may be to leave the GPU alone.
func (c *history) needsRecovery(now time.Time) bool {
	return c.wedged && (c.advice != "" || !now.Before(c.adviceDue))
}

func (c *history) update(r reading, now time.Time) {
	if r.gone {
		c.note(names.ReasonVanished, "it has left the PCI bus", now)
		// One reason says that it is missing, and is the one to dismiss.
		delete(c.active, names.ReasonUnbound)
		delete(c.active, names.ReasonSurvivability)
	}
	if r.survivability {
		c.note(names.ReasonSurvivability, "it is in survivability mode, and needs its firmware flashed", now)
	}
	known := c.wedged || c.announcedWedged
	if r.wedged != nil {
		c.announcedWedged = false
	}
	if c.wedged = c.announcedWedged || r.wedged != nil && *r.wedged; c.wedged {
		if !known {
			c.adviceDue = now.Add(adviceDelay)
		}
		c.note(names.ReasonWedged, "its driver has declared it wedged", now)
	}
	if r.verdict == "critical" {
		c.note(names.ReasonCritical, "its gpu_health reads critical", now)
	}
	// What cannot be read has not been seen to recover.
	for _, reason := range []string{names.ReasonCritical, names.ReasonOverheated} {
		s, active := c.active[reason]
		if active && r.unreadable {
			c.note(reason, s.message, now)
		}
	}
	_, hot := c.active[names.ReasonOverheated]
	for _, s := range r.sensors {
		if s.celsius >= s.limit || hot && s.celsius > s.limit-coolingCelsius {
			c.note(names.ReasonOverheated, fmt.Sprintf("sensor %s reads %d °C, and its limit is %d °C", s.label, s.celsius, s.limit), now)
		}
	}
	// The counter runs from boot, so only a rise is news.
	if r.fatalErrors != nil {
		if c.fatalErrors != nil && *r.fatalErrors > *c.fatalErrors {
			c.note(names.ReasonPCIeErrors, fmt.Sprintf("it has had a fatal PCIe error, %d since boot", *r.fatalErrors), now)
		}
		c.fatalErrors = r.fatalErrors
	}
}

// expire clears the reasons that have not been seen for long enough, which keeps them from flapping.
func (c *history) expire(now time.Time, hold time.Duration) {
	maps.DeleteFunc(c.active, func(reason string, s fault) bool {
		quiet := now.Sub(s.lastSeen)
		switch reason {
		case names.ReasonPCIeErrors:
			return quiet >= pcieErrorHolds*hold
		case names.ReasonVFsFailing:
			return quiet >= vfFailureHolds*hold
		}
		return quiet >= hold
	})
}
