package node

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/takeover"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// load finds the state to start from.
func (n *Node) load(ledger v1alpha2.GpuAllocationStateSpec, functions map[string]discovery.GPU) error {
	specs, specsErr := n.config.Specs.Claims()
	renumbered, err := n.config.Specs.Renumbered()
	if err = cmp.Or(specsErr, err); err != nil {
		return err
	}
	injected, fromLedger := slices.Concat(specs, renumbered), false
	if n.state, err = n.config.Store.Load(); errors.Is(err, checkpoint.ErrDamaged) || errors.Is(err, fs.ErrNotExist) {
		fromLedger = n.rebuild(err, checkpoint.Traces{Ledger: ledger, Injected: injected, Functions: functions, BootID: n.config.BootID})
	} else if err != nil {
		return err
	}
	// VFs and bindings do not survive a reboot, so any that exist now are someone else's.
	maps.DeleteFunc(n.state.VFs, func(_ string, vfs checkpoint.VFs) bool { return vfs.BootID != n.config.BootID })
	maps.DeleteFunc(n.state.Rebound, func(_ string, r checkpoint.Rebinding) bool { return r.BootID != n.config.BootID })
	// A claim without a spec may have been unprepared while nothing could be saved.
	n.disowned = sets.KeySet(n.state.Claims).Delete(injected...)
	if err := n.inherit(functions, fromLedger); err != nil {
		return err
	}
	n.assumePrepared(injected)
	n.recallNodes(renumbered)
	return nil
}

// rebuild replaces a checkpoint that could not be loaded.
func (n *Node) rebuild(cause error, traces checkpoint.Traces) (fromLedger bool) {
	damaged := errors.Is(cause, checkpoint.ErrDamaged)
	if damaged {
		if name, err := n.config.Store.SetAside(); err != nil {
			cause = fmt.Errorf("%w; it cannot be kept: %w", cause, err)
		} else {
			cause = fmt.Errorf("%w; it is kept as %s", cause, name)
		}
	}
	source := "its spare copy"
	var err error
	if n.state, err = n.config.Store.LoadSpare(); err != nil {
		n.state, source, fromLedger = traces.Rebuild(), "the GpuAllocationState and sysfs", true
		keepUntraced(n.state, traces)
	}
	if damaged || !fromLedger || len(n.state.Claims)+len(traces.Ledger.PreparedClaims) > 0 {
		n.config.Warn(ReasonCheckpointRebuilt, fmt.Sprintf("Rebuilt the checkpoint with %d claims from %s: %v", len(n.state.Claims), source, cause))
	}
	return fromLedger
}

// keepUntraced adds what only the ledger knows of: prepared claims, whose containers run on if the CDI
// directory was emptied with no reboot, and GPUs without offers, which may be missing.
func keepUntraced(state checkpoint.State, traces checkpoint.Traces) {
	for uid, devices := range traces.Ledger.PreparedClaims {
		if _, traced := state.Claims[uid]; !traced && len(devices) > 0 {
			reservation := traces.Ledger.AllocatedClaims[uid]
			state.Claims[uid] = checkpoint.Claim{Namespace: reservation.Namespace, Name: reservation.Name, BootID: traces.BootID, Devices: devices}
		}
	}
	for uid, device := range traces.Ledger.AllocatableDevices {
		gpu := offer.GPU{UID: uid, MemoryMiB: device.Memory, Millicores: device.Millicores, MaxVFs: int(device.Maxvfs)}
		if len(device.Offers) == 0 && device.ParentUID == "" && gpu.DeviceID.UnmarshalText([]byte(device.Model)) == nil {
			state.Offers[uid] = gpu
		}
	}
}

// inherit adopts the claims of Intel's driver, once. To a state that was rebuilt from the ledger, it
// adds what the ledger does not say of them.
func (n *Node) inherit(functions map[string]discovery.GPU, fromLedger bool) error {
	file, err := n.config.Store.LoadInheritance()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return fmt.Errorf("read the claims of Intel's driver: %w", err)
	case file.Checksum == n.state.Inherited || file.Retired && !fromLedger:
		return nil
	}
	claims, err := takeover.Parse(file.Data)
	if err != nil && !file.Retired {
		n.config.Warn(ReasonTakeoverFailed, fmt.Sprintf("Not all claims of Intel's driver can be adopted; restart the pods that it has given GPUs to: preparedClaims.json: %v", err))
	}
	for _, uid := range slices.Sorted(maps.Keys(claims)) {
		if earlier, known := n.state.Claims[uid]; !known && !file.Retired || known && fromLedger && takeover.Describes(claims[uid], earlier) {
			takeover.Adopt(&n.state, uid, claims[uid], functions, n.config.BootID)
		}
	}
	n.state.Inherited = file.Checksum
	return nil
}

// commit edits the checkpoint. The edit counts only once it is on disk. The caller holds the lock.
func (n *Node) commit(edit func(*checkpoint.State)) error {
	next := n.edited(edit)
	err := n.save(next)
	if err == nil {
		n.adopt(next)
	}
	return err
}

// apply is commit for an edit that hands nothing out, and so counts even if it cannot be saved yet.
// A restart then finds more held than is, which is safe.
func (n *Node) apply(edit func(*checkpoint.State)) {
	next := n.edited(edit)
	_ = n.save(next)
	n.adopt(next)
}

func (n *Node) edited(edit func(*checkpoint.State)) checkpoint.State {
	next := n.state.Clone()
	edit(&next)
	next.Expected = n.stillExpected(next)
	return next
}

func (n *Node) adopt(next checkpoint.State) {
	n.state = next
	n.ownedInScan.Insert(slices.Collect(maps.Keys(next.VFs))...)
	n.reboundInScan.Insert(slices.Collect(maps.Keys(next.Rebound))...)
	n.announce()
}

// save needs the lock. After a failure, the disk may have either state.
func (n *Node) save(state checkpoint.State) error {
	err := n.config.Store.Save(state)
	if err != nil && !n.unsaved {
		n.config.Warn(ReasonCheckpointNotSaved, fmt.Sprintf("Running claims go on and can end, but no others can start: %v", err))
	}
	if n.unsaved, n.diskLags = err != nil, false; err != nil {
		return saveError{err}
	}
	return nil
}

// saveError tells the disk's errors from the kernel's, which has the same numbers.
type saveError struct{ error }

func (e saveError) Unwrap() error { return e.error }
