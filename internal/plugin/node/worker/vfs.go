package worker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/pci"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

// reconcileVFs makes one move on the GPU's VFs.
func (w *worker) reconcileVFs(ctx context.Context) (moved bool, err error) {
	var m move
	var change sriov.Change
	var inVM []int
	began := w.Clock.Now()
	pf, err := w.Host.Observe(names.Address(w.uid))
	if err == nil {
		inVM, err = w.leftInVMs(pf)
	}
	if err == nil {
		m, change, err = w.begin(pf, inVM, discovery.MustStayBound(w.Machine, names.Address(w.uid)))
	}
	if err == nil {
		err = w.Host.Apply(ctx, change)
	}
	if err == nil {
		err = w.finish(m, len(change.Steps) > 0)
	}
	if len(inVM) > 0 && (err == nil && len(change.Steps) == 0 || errors.Is(err, sriov.ErrInUse)) {
		err = fmt.Errorf("release VF %d: %w", inVM[0], pci.ErrInVM)
	}

	now := w.Clock.Now()
	if m.layout != nil && len(m.layout.Provision) > 0 {
		w.Provisioned(now.Sub(began), err)
	} else if err != nil {
		w.retry = w.retry.next(now)
		return false, err
	}
	w.retry = backoff{}
	if m.layout != nil {
		for index := range m.layout.Provision {
			if tenancy := m.during.Slots[index].Tenancy; err != nil {
				w.failed[tenancy] = w.failed[tenancy].next(now)
			} else {
				delete(w.failed, tenancy)
			}
		}
	}
	return err != nil || len(change.Steps) > 0, err
}

// leftInVMs returns the VFs that a process keeps open past their claim. Those that have a claim are
// not asked, since that could get in the way of a VM that is starting.
func (w *worker) leftInVMs(pf sriov.PF) ([]int, error) {
	var indexes []int
	for index, vf := range pf.VFs {
		if w.seen.record == nil || w.seen.record.Slots[index].Ready || !pci.IsVFIO(vf.Driver) {
			continue
		}
		if err := w.Machine.Function(vf.Address).CheckNotInVM(); errors.Is(err, pci.ErrInVM) {
			indexes = append(indexes, index)
		} else if err != nil {
			return nil, err
		}
	}
	return indexes, nil
}

// begin decides on a move and records the intent, with no chance for the claims to change between.
func (w *worker) begin(pf sriov.PF, inVM []int, mustStayBound bool) (move, sriov.Change, error) {
	w.Store.Lock()
	defer w.Store.Unlock()
	w.seen = w.read()
	now := w.Clock.Now()
	if w.seen.desired.VFCount > 0 {
		w.idleSince = time.Time{}
	} else if w.idleSince.IsZero() {
		w.idleSince = now
	}
	s := observation{
		pf: pf, inVM: inVM, desired: w.seen.desired, record: w.seen.record, bootID: w.BootID,
		lingered: w.seen.draining || !w.idleSince.IsZero() && !now.Before(w.idleSince.Add(w.Linger)),
		failed:   map[checkpoint.Tenancy]bool{},
	}
	for tenancy, b := range w.failed {
		s.failed[tenancy] = !now.Before(b.until)
	}

	m, err := nextMove(s)
	var change sriov.Change
	if err == nil && m.layout != nil {
		change, err = sriov.Plan(pf, *m.layout)
	}
	if err == nil && mustStayBound && len(change.Steps) > 0 && (pf.NumVFs > 0 || m.layout.Count > 0) {
		err = errMustStayBound
	}
	if err == nil {
		err = w.setRecord(m.during)
	}
	return m, change, err
}

// finish records the outcome of a move that has succeeded.
func (w *worker) finish(m move, acted bool) error {
	w.Store.Lock()
	defer w.Store.Unlock()
	if m.after == nil {
		return w.setRecord(nil)
	}
	if !acted {
		return nil
	}
	// Unprepare may have taken slots away meanwhile, and those VFs are dirty.
	after := *m.after
	after.Slots = maps.Clone(after.Slots)
	maps.DeleteFunc(after.Slots, func(index int, slot checkpoint.Slot) bool {
		return w.Store.Current().VFs[w.uid].Slots[index].Tenancy != slot.Tenancy
	})
	return w.setRecord(&after)
}

// setRecord needs the store's lock.
func (w *worker) setRecord(record *checkpoint.VFs) error {
	if sameRecord(w.read().record, record) {
		return nil
	}
	return w.Store.Commit(func(cp *checkpoint.State) {
		delete(cp.VFs, w.uid)
		if record != nil {
			cp.VFs[w.uid] = *record
		}
	})
}
