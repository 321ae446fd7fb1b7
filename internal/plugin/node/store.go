package node

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/takeover"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// load finds the state to start from.
func (n *Node) load(ledger v1alpha2.GpuAllocationStateSpec, functions map[string]discovery.GPU) (err error) {
	var fromLedger bool
	if n.state, err = n.config.Store.Load(); errors.Is(err, checkpoint.ErrDamaged) || errors.Is(err, fs.ErrNotExist) {
		fromLedger, err = n.rebuild(err, checkpoint.Traces{Ledger: ledger, Functions: functions, BootID: n.config.BootID})
	}
	if err != nil {
		return err
	}
	// VFs and bindings do not survive a reboot, so any that exist now are someone else's.
	maps.DeleteFunc(n.state.VFs, func(_ string, vfs checkpoint.VFs) bool { return vfs.BootID != n.config.BootID })
	maps.DeleteFunc(n.state.Rebound, func(_ string, r checkpoint.Rebinding) bool { return r.BootID != n.config.BootID })
	if err := n.inherit(functions, fromLedger); err != nil {
		return err
	}
	return n.assumePrepared()
}

// rebuild replaces a checkpoint that could not be loaded.
func (n *Node) rebuild(cause error, traces checkpoint.Traces) (fromLedger bool, err error) {
	damaged := errors.Is(cause, checkpoint.ErrDamaged)
	if damaged {
		if name, err := n.config.Store.SetAside(); err != nil {
			cause = fmt.Errorf("%w; it cannot be kept: %w", cause, err)
		} else {
			cause = fmt.Errorf("%w; it is kept as %s", cause, name)
		}
	}
	source := "its spare copy"
	if n.state, err = n.config.Store.LoadSpare(); err != nil {
		if traces.Injected, err = n.config.Specs.Claims(); err != nil {
			return false, err
		}
		n.state, source, fromLedger = traces.Rebuild(), "the GpuAllocationState and sysfs", true
	}
	if damaged || !fromLedger || len(n.state.Claims)+len(traces.Ledger.PreparedClaims) > 0 {
		n.config.Warn(ReasonCheckpointRebuilt, fmt.Sprintf("Rebuilt the checkpoint with %d claims from %s: %v", len(n.state.Claims), source, cause))
	}
	return fromLedger, nil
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
	next := n.state.Clone()
	edit(&next)
	next.Expected = n.stillExpected(next)
	maps.DeleteFunc(next.FormerNodes, func(uid string, _ map[string]checkpoint.FormerNode) bool { _, held := next.Claims[uid]; return !held })
	if err := n.save(next); err != nil {
		return err
	}
	n.state = next
	n.ownedInScan.Insert(slices.Collect(maps.Keys(next.VFs))...)
	n.reboundInScan.Insert(slices.Collect(maps.Keys(next.Rebound))...)
	n.announce()
	return nil
}

// save needs the lock. After a failure, the disk may have either state.
func (n *Node) save(state checkpoint.State) error {
	err := n.config.Store.Save(state)
	if err != nil && !n.unsaved {
		n.config.Warn(ReasonCheckpointNotSaved, fmt.Sprintf("Running claims go on, but no others can start or end: %v", err))
	}
	if n.unsaved, n.diskLags = err != nil, false; err != nil {
		return saveError{err}
	}
	return nil
}

// saveError tells the disk's errors from the kernel's, which has the same numbers.
type saveError struct{ error }

func (e saveError) Unwrap() error { return e.error }

// ensureUnstored makes sure that a restart cannot bring back a claim whose Prepare failed to save
// it: nobody would unprepare it again. It needs the lock.
func (n *Node) ensureUnstored(uid string) error {
	if !n.unsaved {
		return nil
	}
	err := n.save(n.state)
	if err != nil {
		stored, _ := n.config.Store.Load()
		spare, _ := n.config.Store.LoadSpare()
		if !slices.ContainsFunc([]checkpoint.State{stored, spare}, func(s checkpoint.State) bool { _, has := s.Claims[uid]; return has }) {
			return nil
		}
	}
	return err
}
