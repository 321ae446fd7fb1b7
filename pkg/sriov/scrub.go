package sriov

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/catalog"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/pci"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
)

// Scrub is a way to know that a VF's memory is clean. A reset only starts the scrub.
type Scrub string

// The ways, from the most direct.
const (
	// ScrubNotNeeded is for an integrated GPU, whose VFs have no memory.
	ScrubNotNeeded Scrub = ""
	// ScrubDebugfs is xe's reset in debugfs, which returns the scrub's outcome.
	ScrubDebugfs Scrub = "debugfs"
	// ScrubPause is for xe before that file. Only a reset that has ended well ends a VF's pause.
	ScrubPause Scrub = "pause"
	// ScrubVFIO is a reset under xe-vfio-pci, for where debugfs is closed.
	ScrubVFIO Scrub = "xe-vfio-pci"
	// ScrubAllocation is i915's. Nothing tells when its scrub ends, but it clears each new quota before
	// the write returns.
	ScrubAllocation Scrub = "allocation"
	// ScrubUnknown means that there is no way. A VF that has had a tenant then keeps its memory until
	// all VFs are removed, which waits for their scrubs.
	ScrubUnknown Scrub = "unknown"
)

const (
	// scrubTimeout is what xe allows a GPU with two GTs.
	scrubTimeout = 10 * time.Second
	scrubPoll    = 20 * time.Millisecond
	// maxResets leaves room for one that was under way, and for one that a crash has left unfinished.
	maxResets = 4
)

// errUnclean is Linux's EUCLEAN, which has no name on the other systems that this package builds for.
const errUnclean = syscall.Errno(117)

// CanScrub reports whether [Host.Scrub] works on the VFs of the GPU at a PCI address.
func (h *Host) CanScrub(address string) bool {
	files, err := h.detect(address)
	return err == nil && h.scrubsInPlace(address, files)
}

func (h *Host) scrubsInPlace(address string, f files) bool {
	return isIntegrated(h.machine.Function(address)) || f.Interface != "" && f.Scrub != ScrubAllocation && f.Scrub != ScrubUnknown
}

// Scrub resets an enabled VF, and returns once its memory is clean. It changes no quota, so it suits
// a VF that someone else made. The VF must be idle, and unbound or on VFIO; it is left as it was
// found. Unless [Host.CanScrub] is true, it returns [ErrScrubUnknown] and does nothing.
func (h *Host) Scrub(ctx context.Context, address string, index int) error {
	files, err := h.detect(address)
	if err == nil && !h.scrubsInPlace(address, files) {
		err = ErrScrubUnknown
	}
	if err != nil {
		return fmt.Errorf("scrub VF %d of %s: %w", index, address, err)
	}
	return h.run(ctx, files, Change{Address: address, Steps: []Step{{Op: Reset, VF: index}, {Op: AwaitScrub, VF: index}}})
}

// isIntegrated goes by the slot of Intel's processors where it does not know the model.
func isIntegrated(gpu pci.Function) bool {
	id, _ := sysfs.ReadUint(gpu.Sysfs, sysfs.Device(gpu.Address, "device"))
	entry, known := catalog.Lookup(uint16(id))
	return entry.Integrated || !known && strings.HasPrefix(gpu.Address, pci.IntegratedSlot)
}

func (a *applier) reset(ctx context.Context, vf pci.Function, index int) error {
	switch a.files.Scrub {
	case ScrubVFIO:
		// Its resets wait, so they belong to the next step.
		return nil
	case ScrubPause:
		for _, control := range a.files.control.of(function(index)) {
			err := a.pauseVF(ctx, control)
			if err != nil && !errors.Is(err, syscall.ESTALE) {
				return err
			}
		}
	default:
	}
	err := vf.Reset()
	a.resetAt[index] = a.clock.Now()
	return err
}

func (a *applier) awaitScrub(ctx context.Context, vf pci.Function, index int) error {
	switch a.files.Scrub {
	case ScrubDebugfs:
		return a.resetThroughDebugfs(index)
	case ScrubPause:
		return a.awaitUnpaused(ctx, index)
	case ScrubVFIO:
		return a.resetUnderVFIO(vf, index)
	case ScrubUnknown:
		return ErrScrubUnknown
	default:
		// No tenant's data depends on this wait. It lets the firmware finish with the VF.
		return a.pause(ctx, a.ScrubTime-a.clock.Since(a.resetAt[index]))
	}
}

// resetThroughDebugfs tries again on EUCLEAN. Later kernels give that after they have waited for a
// reset that was under way, whatever came of it.
func (a *applier) resetThroughDebugfs(index int) (err error) {
	for range maxResets {
		err = a.set(a.files.awaitedReset, function(index), 1)
		if !errors.Is(err, errUnclean) {
			break
		}
	}
	return err
}

// awaitUnpaused asks by pausing the VF again, which xe refuses with ESTALE while it is paused.
func (a *applier) awaitUnpaused(ctx context.Context, index int) error {
	for _, control := range a.files.control.of(function(index)) {
		if err := a.pauseVF(ctx, control, syscall.ESTALE); err != nil {
			return err
		}
		if err := a.write(control, "resume"); err != nil {
			return err
		}
	}
	return nil
}

// pauseVF pauses a VF on one GT. It outlasts the given errors, and those of a reset that is under way.
func (a *applier) pauseVF(ctx context.Context, control string, passing ...syscall.Errno) error {
	passing = append(passing, syscall.ECANCELED, syscall.ETIMEDOUT, syscall.EALREADY)
	for deadline := a.clock.Now().Add(scrubTimeout); ; {
		err := a.write(control, "pause")
		errno, _ := errors.AsType[syscall.Errno](err)
		if !slices.Contains(passing, errno) {
			return err
		}
		if a.clock.Now().After(deadline) {
			return fmt.Errorf("its reset has failed, or has not ended after %s: %w", scrubTimeout, err)
		}
		if err := a.pause(ctx, scrubPoll); err != nil {
			return err
		}
	}
}

// resetUnderVFIO lends the VF to xe-vfio-pci.
func (a *applier) resetUnderVFIO(vf pci.Function, index int) error {
	driver, driverErr := vf.Driver()
	override, err := vf.Override()
	if err = cmp.Or(driverErr, err); err != nil {
		return err
	}
	if driver == pci.XeVFIO {
		return a.resetUntilProven(vf, index)
	}
	err = vf.Rebind(pci.XeVFIO, pci.XeVFIO)
	if err == nil {
		err = a.resetUntilProven(vf, index)
	}
	return errors.Join(err, vf.Rebind(driver, override))
}

// resetUntilProven makes up for xe-vfio-pci, which waits for a scrub but only logs its outcome. Only a
// reset that has ended well lets a stopped VF be stopped again. A last one then starts it.
func (a *applier) resetUntilProven(vf pci.Function, index int) error {
	stoppedBefore := false
	for range maxResets {
		err := a.set(a.files.stop, function(index), 1)
		stopped := err == nil
		// With two GTs, the refusal reads EUCLEAN.
		if stopped || errors.Is(err, syscall.ESTALE) || errors.Is(err, errUnclean) {
			err = vf.Reset()
		}
		if err != nil || stopped && stoppedBefore {
			return err
		}
		stoppedBefore = stopped
	}
	return errors.New("it fails, or takes longer than xe waits; see the kernel log")
}
