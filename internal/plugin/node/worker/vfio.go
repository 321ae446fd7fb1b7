package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/pci"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

// reconcileVFIO takes a whole GPU one step towards its desired state: to VFIO for a claim, or back to the driver that
// was found. It goes back between two claims too.
func (w *worker) reconcileVFIO(ctx context.Context) (moved bool, err error) {
	gpu, record := w.Machine.Function(names.Address(w.uid)), w.seen.rebound
	driver, err := gpu.Driver()
	switch {
	case err != nil:
		return false, err
	case record == checkpoint.Rebinding{}:
		return w.bindToVFIO(ctx, gpu, driver)
	case record.Ready && record.Claim == w.seen.desired.VM && pci.IsVFIO(driver):
		return false, nil
	}

	record.Claim, record.Ready = "", false
	current, err := w.setRebinding(record)
	if !current || err != nil {
		return err == nil, err
	}
	if err := w.restore(ctx, gpu, record); err != nil {
		return false, fmt.Errorf("take it back from VFIO: %w", err)
	}
	return true, w.commit(func(cp *checkpoint.State) { delete(cp.Rebound, w.uid) })
}

func (w *worker) bindToVFIO(ctx context.Context, gpu pci.Function, found string) (moved bool, err error) {
	_, rebooted := w.Store.Snapshot().Claims[w.seen.desired.VM]
	// The offer is not asked: a claim keeps its right across a reboot, even if the settings have changed.
	vfio, unfit := discovery.VFIODriver(w.Machine, gpu.Address)
	if rebooted && errors.Is(unfit, sriov.ErrScrubUnknown) {
		// Nobody else has had the VF since the boot.
		unfit = nil
	}
	override, err := gpu.Override()
	// One that the admin has bound may be in a VM that is not ours.
	err = cmp.Or(unfit, gpu.CheckNotInVM(), err)
	switch {
	case err != nil:
		return false, fmt.Errorf("give it to a VM: %w", err)
	case gpu.NumVFs() > 0:
		// Unbinding the PF would destroy them.
		return false, ErrForeignVFs
	case found == "":
		return false, errors.New("give it to a VM: it is bound to no driver")
	}
	record := checkpoint.Rebinding{BootID: w.BootID, Claim: w.seen.desired.VM, Driver: found, Override: override}
	current, err := w.setRebinding(record)
	if !current || err != nil {
		return err == nil, err
	}
	// After a failure the record is not ready, so the next pass restores the driver.
	if err := w.moveToVFIO(ctx, gpu, found, vfio); err != nil {
		return true, err
	}
	record.Ready = true
	_, err = w.setRebinding(record)
	return true, err
}

// moveToVFIO scrubs a VF on its way, since a VM sees the raw memory.
func (w *worker) moveToVFIO(ctx context.Context, gpu pci.Function, found, vfio string) error {
	if found != vfio {
		if err := gpu.Rebind("", vfio); err != nil {
			return err
		}
	}
	if err := w.scrub(ctx, gpu); err != nil || found == vfio {
		return err
	}
	return gpu.Rebind(vfio, vfio)
}

func (w *worker) restore(ctx context.Context, gpu pci.Function, record checkpoint.Rebinding) error {
	if err := gpu.CheckNotInVM(); err != nil {
		return err
	}
	driver, err := gpu.Driver()
	if err != nil || pci.IsVFIO(driver) && driver == record.Driver {
		// One that the admin has bound stays. Its next VM waits for a scrub of its own.
		return err
	}
	// A VM's end, or a failed attempt, may have started a scrub.
	if driver == "" || pci.IsVFIO(driver) {
		if err := w.scrub(ctx, gpu); err != nil {
			return err
		}
	}
	if record.Driver == "" {
		return gpu.Reprobe()
	}
	return gpu.Rebind(record.Driver, record.Override)
}

// scrub returns once the memory of a VF that someone else made is clean. A VF whose scrub cannot be
// awaited is offered to no VM, so only one that a VM had already comes here.
func (w *worker) scrub(ctx context.Context, function pci.Function) error {
	parent, index, isVF := function.Parent()
	if !isVF {
		return nil
	}
	if err := w.Host.Scrub(ctx, parent, index); !errors.Is(err, sriov.ErrScrubUnknown) {
		return err
	}
	// A container gets only buffers that its driver has cleared. This lets the firmware finish.
	select {
	case <-w.Clock.After(w.Host.ScrubTime):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// setRebinding records an intent or an outcome, unless the claims have changed since the pass began.
func (w *worker) setRebinding(record checkpoint.Rebinding) (current bool, err error) {
	w.Store.Lock()
	defer w.Store.Unlock()
	if now := w.read(); !reflect.DeepEqual(now.desired, w.seen.desired) || now.rebound != w.seen.rebound {
		return false, nil
	}
	if record != w.seen.rebound {
		if err := w.Store.Commit(func(cp *checkpoint.State) { cp.Rebound[w.uid] = record }); err != nil {
			return false, err
		}
	}
	w.seen.rebound = record
	return true, nil
}
