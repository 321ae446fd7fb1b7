package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/klog/v2"

	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/pci"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

const (
	firstRetry = 500 * time.Millisecond
	lastRetry  = 30 * time.Second
	// patience is the number of failures after which a claim is reported as failed. Tries go on.
	patience = 3
	// bootGrace is added for a claim that was prepared before: after a reboot, its GPU's driver may be late.
	bootGrace = time.Minute
)

// backoff says when to try again what has failed.
type backoff struct {
	failures     int
	delay        time.Duration
	since, until time.Time
}

func (b backoff) next(now time.Time) backoff {
	delay := min(max(firstRetry, 2*b.delay), lastRetry)
	if b.failures == 0 {
		b.since = now
	}
	return backoff{failures: b.failures + 1, delay: delay, since: b.since, until: now.Add(delay)}
}

func (b backoff) exhausted(now time.Time, grace time.Duration) bool {
	return b.failures >= patience && now.Sub(b.since) >= grace
}

// worker is the only goroutine that changes one GPU.
type worker struct {
	*Node
	uid string

	// seen is what the last pass went by.
	seen      view
	idleSince time.Time
	// failed is for provisioning; retry is for all else, such as a teardown.
	failed map[checkpoint.Tenancy]backoff
	retry  backoff
}

// view is the part of the node that concerns one GPU.
type view struct {
	goal    goal
	record  *checkpoint.VFs
	rebound checkpoint.Rebinding
	scans   int
	// displaced is true if another GPU has its address.
	displaced bool
}

func newWorker(n *Node, uid string) *worker {
	return &worker{Node: n, uid: uid, failed: map[checkpoint.Tenancy]backoff{}}
}

func (w *worker) run(ctx context.Context) {
	ctx = klog.NewContext(ctx, klog.FromContext(ctx).WithValues("gpu", w.uid))
	for ctx.Err() == nil {
		began := w.config.Clock.Now()
		over := w.watch(ctx, w.uid)
		moved, err := w.pass(ctx)
		over()
		if ctx.Err() != nil {
			return
		}
		w.report(ctx, err)
		if !moved {
			w.rest(ctx, began)
		}
	}
}

// look needs the lock.
func (w *worker) look() view {
	v := view{goal: w.goals[w.uid], rebound: w.state.Rebound[w.uid], scans: w.scans, displaced: w.absence.displaced.Has(w.uid)}
	if record, owned := w.state.VFs[w.uid]; owned {
		v.record = &record
	}
	return v
}

// pass makes at most one move, and reports whether another may follow at once.
func (w *worker) pass(ctx context.Context) (moved bool, err error) {
	w.mu.Lock()
	w.seen = w.look()
	w.mu.Unlock()
	maps.DeleteFunc(w.failed, func(tenancy checkpoint.Tenancy, _ backoff) bool {
		return !slices.Contains(slices.Collect(maps.Values(w.seen.goal.tenancies)), tenancy)
	})
	toVFIO := w.seen.goal.vm != "" && w.seen.record == nil && w.seen.rebound == checkpoint.Rebinding{}
	switch {
	case w.seen.record == nil && w.seen.rebound == checkpoint.Rebinding{} && w.seen.goal.count == 0 && !toVFIO:
		w.idleSince, w.retry = time.Time{}, backoff{}
		return false, nil
	case w.seen.displaced || w.config.Machine.Function(names.Address(w.uid)).Gone():
		return false, w.mourn()
	case toVFIO && w.config.Clock.Now().Before(w.retry.until):
		// A failure has been undone, and the next try is not due yet.
		return false, nil
	case toVFIO || w.seen.rebound != (checkpoint.Rebinding{}):
		if moved, err = w.rebind(ctx); err != nil {
			w.retry = w.retry.next(w.config.Clock.Now())
		} else if !moved {
			w.retry = backoff{}
		}
		// An outcome that is not on record would only be brought about again.
		return moved && !errors.As(err, new(saveError)), err
	}
	return w.reshape(ctx)
}

// mourn drops the records of a GPU that has left the bus. If it returns, it does so as at boot.
func (w *worker) mourn() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	var err error
	if w.seen.record != nil || w.seen.rebound != (checkpoint.Rebinding{}) {
		err = w.commit(func(state *checkpoint.State) {
			delete(state.VFs, w.uid)
			delete(state.Rebound, w.uid)
		})
	} else {
		err = errGone
	}
	if err != nil {
		w.retry = w.retry.next(w.config.Clock.Now())
	}
	return err
}

// reshape makes one move on the GPU's VFs.
func (w *worker) reshape(ctx context.Context) (moved bool, err error) {
	var m move
	var change sriov.Change
	var inVM []int
	began := w.config.Clock.Now()
	pf, err := w.host.Observe(names.Address(w.uid))
	if err == nil {
		inVM, err = w.leftInVMs(pf)
	}
	if err == nil {
		m, change, err = w.begin(pf, inVM, discovery.MustStayBound(w.config.Machine, names.Address(w.uid)))
	}
	if err == nil {
		err = w.host.Apply(ctx, change)
	}
	if err == nil {
		err = w.finish(m, len(change.Steps) > 0)
	}
	if len(inVM) > 0 && (err == nil && len(change.Steps) == 0 || errors.Is(err, sriov.ErrInUse)) {
		err = fmt.Errorf("release VF %d: %w", inVM[0], pci.ErrInVM)
	}

	now := w.config.Clock.Now()
	if m.layout != nil && len(m.layout.Provision) > 0 {
		w.config.Provisioned(now.Sub(began), err)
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
		if err := w.config.Machine.Function(vf.Address).CheckNotInVM(); errors.Is(err, pci.ErrInVM) {
			indexes = append(indexes, index)
		} else if err != nil {
			return nil, err
		}
	}
	return indexes, nil
}

// begin decides on a move and records the intent, with no chance for the claims to change between.
func (w *worker) begin(pf sriov.PF, inVM []int, mustStayBound bool) (move, sriov.Change, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.seen = w.look()
	now := w.config.Clock.Now()
	if w.seen.goal.count > 0 {
		w.idleSince = time.Time{}
	} else if w.idleSince.IsZero() {
		w.idleSince = now
	}
	s := situation{
		pf: pf, inVM: inVM, goal: w.seen.goal, record: w.seen.record, bootID: w.config.BootID,
		lingered: w.drains > 0 || !w.idleSince.IsZero() && !now.Before(w.idleSince.Add(w.config.Linger)),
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
	w.mu.Lock()
	defer w.mu.Unlock()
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
		return w.state.VFs[w.uid].Slots[index].Tenancy != slot.Tenancy
	})
	return w.setRecord(&after)
}

// setRecord needs the lock.
func (w *worker) setRecord(record *checkpoint.VFs) error {
	if sameRecord(w.look().record, record) {
		return nil
	}
	return w.commit(func(state *checkpoint.State) {
		delete(state.VFs, w.uid)
		if record != nil {
			state.VFs[w.uid] = *record
		}
	})
}

// report keeps the last failure for the claims that wait, until nothing is failing.
func (w *worker) report(ctx context.Context, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	last := w.failures[w.uid]
	if err != nil {
		if last == nil || last.Error() != err.Error() {
			klog.FromContext(ctx).Error(err, "Changing the GPU failed")
			w.config.Warn(ReasonChangeFailed, fmt.Sprintf("GPU %s: %v", w.uid, err))
		}
		if w.failures[w.uid] = err; w.refusal == nil && w.seen.goal.count > 0 && isRefusal(err) {
			w.refusal = err
		}
	} else if len(w.failed) == 0 && w.retry.failures == 0 {
		delete(w.failures, w.uid)
	}

	now := w.config.Clock.Now()
	w.setFailed(w.uid, w.seen.goal, func(tenancy checkpoint.Tenancy) bool {
		var grace time.Duration
		if _, prepared := w.state.Claims[tenancy.Claim]; prepared {
			grace = bootGrace
		}
		return w.failed[tenancy].exhausted(now, grace) || w.retry.exhausted(now, grace)
	})
	if last != nil || err != nil {
		w.announce()
	}
}

// rest returns when the GPU's view changes, or when something falls due that the pass which began
// at the given time has not seen.
func (w *worker) rest(ctx context.Context, began time.Time) {
	deadlines := []time.Time{w.retry.until}
	if !w.idleSince.IsZero() {
		deadlines = append(deadlines, w.idleSince.Add(w.config.Linger))
	}
	for _, b := range w.failed {
		deadlines = append(deadlines, b.until)
	}
	var alarm <-chan time.Time
	if deadlines = slices.DeleteFunc(deadlines, func(t time.Time) bool { return !t.After(began) }); len(deadlines) > 0 {
		timer := w.config.Clock.NewTimer(slices.MinFunc(deadlines, time.Time.Compare).Sub(w.config.Clock.Now()))
		defer timer.Stop()
		alarm = timer.C()
	}
	for {
		w.mu.Lock()
		now, changed := w.look(), w.changed
		w.mu.Unlock()
		if !now.goal.equal(w.seen.goal) || !sameRecord(now.record, w.seen.record) || now.rebound != w.seen.rebound || now.scans != w.seen.scans {
			return
		}
		select {
		case <-changed:
		case <-alarm:
			return
		case <-ctx.Done():
			return
		}
	}
}
