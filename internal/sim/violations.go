package sim

import (
	"fmt"
	"slices"
	"strings"
)

// ViolationKind names a way to hurt a tenant that the kernel does not prevent.
type ViolationKind string

// The violations that the model records.
const (
	// DisabledWhileOpen is a VF removed under a tenant.
	DisabledWhileOpen ViolationKind = "disabled-while-open"
	// UnboundWhileOpen is a DRM driver detached under a tenant.
	UnboundWhileOpen ViolationKind = "unbound-while-open"
	// ResetWhileOpen is a device, or its PF, reset under a tenant.
	ResetWhileOpen ViolationKind = "reset-while-open"
	// ResizedWhileOpen is a quota written under a tenant.
	ResizedWhileOpen ViolationKind = "resized-while-open"
	// ResizedWhileBound is a quota written while a driver relies on the old one.
	ResizedWhileBound ViolationKind = "resized-while-bound"
	// FreedWhileDirty is VRAM freed or resized with a tenant's data in it.
	FreedWhileDirty ViolationKind = "freed-while-dirty"
	// FreedWhileScrubbing is VRAM freed or resized before its scrub has ended.
	FreedWhileScrubbing ViolationKind = "freed-while-scrubbing"
	// BoundWhileScrubbing is a driver attached to a VF whose memory is still being cleared.
	BoundWhileScrubbing ViolationKind = "bound-while-scrubbing"
	// OpenedWhileDirty is a VF given to a new tenant with an earlier one's data in it.
	OpenedWhileDirty ViolationKind = "opened-while-dirty"
	// UnscrubbedForVFIO is a VF bound to VFIO with VRAM that xe allocated and never cleared.
	UnscrubbedForVFIO ViolationKind = "unscrubbed-for-vfio"
	// EnabledWhilePFOpen is VFs enabled, taking memory and time, under a tenant of the PF.
	EnabledWhilePFOpen ViolationKind = "enabled-while-pf-open"
	// NoTimeSlice is a VF opened with an unlimited quantum, with which it can starve the others.
	NoTimeSlice ViolationKind = "no-time-slice"
	// SmallBAR is a VF opened on xe with more VRAM than BAR, which compute runtimes refuse.
	SmallBAR ViolationKind = "small-bar"
	// HungOnVM is a disable or an unbind that blocks until a VM lets go.
	HungOnVM ViolationKind = "hung-on-vm"
	// ConsoleOnVFIO is the boot VGA device bound to VFIO, which leaves the host without a console.
	ConsoleOnVFIO ViolationKind = "console-on-vfio"
)

// Violation is one act that would have hurt a tenant.
type Violation struct {
	Kind    ViolationKind `json:"kind"`
	Address string        `json:"address"`
	Detail  string        `json:"detail"`
}

// String describes the violation in one line.
func (v Violation) String() string { return fmt.Sprintf("%s on %s: %s", v.Kind, v.Address, v.Detail) }

// Violations returns every violation so far, oldest first.
func (k *Kernel) Violations() []Violation {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.violations)
}

func (h *host) violate(kind ViolationKind, address, detail string) {
	if !h.down {
		h.kernel.violations = append(h.kernel.violations, Violation{Kind: kind, Address: address, Detail: detail})
	}
}

// checkIdle records a violation of the given kind if a tenant has the device open.
func (d *device) checkIdle(kind ViolationKind) {
	if tenants := d.tenants(); len(tenants) > 0 {
		d.host.violate(kind, d.name, "held by "+strings.Join(tenants, ", "))
	}
}

// checkResize records the worst thing wrong with changing a quota now.
func (v *vf) checkResize(gt int, k knob) {
	h, dirtiedBy := v.gpu.host, v.dirtiedBy()
	switch {
	case len(v.tenants()) > 0:
		v.device.checkIdle(ResizedWhileOpen)
	case v.device != nil && v.device.binding != nil:
		h.violate(ResizedWhileBound, v.name, fmt.Sprintf("%s quota written under %s", k, v.device.driver()))
	case k != vram || v.gts[gt][vram] == 0:
	case v.scrubbing:
		h.violate(FreedWhileScrubbing, v.name, v.scrubLeft())
	case len(dirtiedBy) > 0:
		h.violate(FreedWhileDirty, v.name, "holds data of "+strings.Join(dirtiedBy, ", "))
	}
}

func (v *vf) checkBind(driver string) {
	switch v.settle(); {
	case v.scrubbing:
		v.gpu.host.violate(BoundWhileScrubbing, v.name, v.scrubLeft())
	case v.fresh && isVFIO(driver):
		v.gpu.host.violate(UnscrubbedForVFIO, v.name, "bound to "+driver+" with no reset since its VRAM was allocated")
	}
}

func (v *vf) checkOpen(tenant string) {
	g, h := v.gpu, v.gpu.host
	if earlier := v.dirtiedBy(); len(earlier) > 0 && len(v.tenants()) == 0 && !slices.Contains(earlier, tenant) {
		h.violate(OpenedWhileDirty, v.name, fmt.Sprintf("%s can read data of %s", tenant, strings.Join(earlier, ", ")))
	}
	if slices.ContainsFunc(v.gts, func(s share) bool { return s.hasQuota() && s[quantum] == 0 }) {
		h.violate(NoTimeSlice, v.name, "opened by "+tenant+" with exec_quantum_ms 0")
	}
	if size := v.total(vram); g.onXe() && size > g.vfBARSize {
		h.violate(SmallBAR, v.name,
			fmt.Sprintf("opened by %s with %d MiB of VRAM behind a BAR of %d MiB", tenant, size/mib, g.vfBARSize/mib))
	}
}

func (v *vf) scrubLeft() string {
	return fmt.Sprintf("the scrub had %s to go", v.scrubEnds.Sub(v.gpu.host.now()))
}
