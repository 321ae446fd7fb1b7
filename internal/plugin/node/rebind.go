package node

import (
	"cmp"
	"context"
	"fmt"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/pci"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
)

// rebind takes a whole GPU one step towards its goal: to VFIO for a claim, or back to the driver that
// was found. It goes back between two claims too.
func (w *worker) rebind(ctx context.Context) (moved bool, err error) {
	gpu, record := w.config.Machine.Function(names.Address(w.uid)), w.seen.rebound
	driver, err := gpu.Driver()
	switch {
	case err != nil:
		return false, err
	case record == checkpoint.Rebinding{}:
		return w.bindToVFIO(gpu, driver)
	case record.Ready && record.Claim == w.seen.goal.vm && pci.IsVFIO(driver):
		return false, nil
	}

	record.Claim, record.Ready = "", false
	if current, err := w.setRebinding(record); !current || err != nil {
		return err == nil, err
	}
	if err := w.restore(ctx, gpu, record); err != nil {
		return false, fmt.Errorf("take it back from VFIO: %w", err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return true, w.commit(func(state *checkpoint.State) { delete(state.Rebound, w.uid) })
}

func (w *worker) bindToVFIO(gpu pci.Function, found string) (moved bool, err error) {
	w.mu.Lock()
	// Intel's driver also hands out GPUs that the admin binds to VFIO at each boot.
	prebound := pci.IsVFIO(found) && w.state.Claims[w.seen.goal.vm].InheritedIDs != nil
	w.mu.Unlock()
	// The offer is not asked: a claim keeps its right across a reboot, even if the settings have changed.
	vfio, unfit := discovery.VFIODriver(w.config.Machine, gpu.Address)
	override, err := gpu.Override()
	if err = cmp.Or(err, unfit); err != nil {
		return false, fmt.Errorf("give it to a VM: %w", err)
	}
	switch {
	case gpu.NumVFs() > 0:
		// Unbinding the PF would destroy them.
		return false, errForeignVFs
	case prebound:
		vfio = found
	case found == "" || pci.IsVFIO(found):
		return false, fmt.Errorf("give it to a VM: it is bound to %s", cmp.Or(found, "no driver"))
	}
	record := checkpoint.Rebinding{BootID: w.config.BootID, Claim: w.seen.goal.vm, Driver: found, Override: override}
	if current, err := w.setRebinding(record); !current || err != nil {
		return err == nil, err
	}
	// After a failure the record is not ready, so the next pass restores the driver.
	if err := gpu.Rebind(vfio, vfio); err != nil {
		return true, err
	}
	record.Ready = true
	_, err = w.setRebinding(record)
	return true, err
}

func (w *worker) restore(ctx context.Context, gpu pci.Function, record checkpoint.Rebinding) error {
	if err := gpu.CheckNotInVM(); err != nil {
		return err
	}
	// VFIO has reset the function on closing it, and a VF's scrub goes on after that.
	if driver, _ := gpu.Driver(); driver == pci.VFIO && sysfs.Exists(gpu.Sysfs, sysfs.Device(gpu.Address, "physfn")) {
		select {
		case <-w.config.Clock.After(w.host.ScrubTime):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	if record.Driver == "" {
		return gpu.Reprobe()
	}
	return gpu.Rebind(record.Driver, record.Override)
}

// setRebinding records an intent or an outcome, unless the claims have changed since the pass began.
func (w *worker) setRebinding(record checkpoint.Rebinding) (current bool, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if now := w.look(); !now.goal.equal(w.seen.goal) || now.rebound != w.seen.rebound {
		return false, nil
	}
	if record != w.seen.rebound {
		if err := w.commit(func(state *checkpoint.State) { state.Rebound[w.uid] = record }); err != nil {
			return false, err
		}
	}
	w.seen.rebound = record
	return true, nil
}
