package sriov

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"strconv"
	"time"

	"k8s.io/klog/v2"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/pci"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
)

const (
	// Binding is synchronous, so nodes are late only where something else makes them.
	nodeTimeout = 10 * time.Second
	nodePoll    = 10 * time.Millisecond
)

// Apply performs a change. If a step fails, it takes the GPU to the change's fallback, which keeps
// the held VFs and nothing else, and returns the step's error with the kernel's errno in its chain.
//
// When ctx ends, Apply stops between steps and does not roll back; a write that the kernel has
// begun cannot be interrupted. Steps are logged at level 2.
func (h *Host) Apply(ctx context.Context, change Change) error {
	err := h.perform(ctx, change)
	if err == nil || change.Fallback == nil || ctx.Err() != nil {
		return err
	}
	if undo := h.Ensure(ctx, change.Address, *change.Fallback); undo != nil {
		return errors.Join(err, fmt.Errorf("roll back: %w", undo))
	}
	return err
}

// Ensure observes a GPU, plans the layout and applies it.
func (h *Host) Ensure(ctx context.Context, address string, want Layout) error {
	pf, err := h.Observe(address)
	if err != nil {
		return err
	}
	change, err := Plan(pf, want)
	if err != nil {
		return err
	}
	return h.Apply(ctx, change)
}

func (h *Host) perform(ctx context.Context, change Change) error {
	if len(change.Steps) == 0 {
		return nil
	}
	files, err := h.usable(change.Address)
	if err != nil {
		return fmt.Errorf("change VFs of %s: %w", change.Address, err)
	}
	return h.run(ctx, files, change)
}

func (h *Host) run(ctx context.Context, files files, change Change) error {
	a := applier{Host: h, files: files, address: change.Address, resetAt: map[int]time.Time{}}
	for _, step := range change.Steps {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		klog.FromContext(ctx).V(2).Info("Changing VFs", "gpu", change.Address, "step", step)
		err := a.do(ctx, step)
		if errors.Is(err, pci.ErrInVM) {
			err = fmt.Errorf("%w: %w", ErrInUse, err)
		}
		if err != nil {
			return fmt.Errorf("%s on %s: %w", step, change.Address, err)
		}
	}
	return nil
}

type applier struct {
	*Host
	files   files
	address string
	resetAt map[int]time.Time
}

func (a *applier) do(ctx context.Context, step Step) error {
	switch step.Op {
	case SetAutoprobe:
		return a.machine.Function(a.address).SetAutoprobe(step.On)
	case SetAutoProvisioning:
		return a.write(a.files.autoProvisioning, sysfs.Flag(step.On))
	case SetNumVFs:
		return a.machine.Function(a.address).SetNumVFs(step.Count)
	case SetPFSlice:
		return a.setSlice("pf", step.Slice)
	case SetSlice:
		return a.setSlice(function(step.VF), step.Slice)
	case SetQuota:
		return a.setQuota(function(step.VF), step.Quota)
	default:
		return a.doOnDevice(ctx, step)
	}
}

func (a *applier) doOnDevice(ctx context.Context, step Step) error {
	vf, err := a.machine.Function(a.address).VF(step.VF)
	if err != nil {
		return err
	}
	driver := cmp.Or(step.Driver, a.files.driver)
	switch step.Op {
	case Unbind:
		return vf.Unbind()
	case Reset:
		return a.reset(ctx, vf, step.VF)
	case AwaitScrub:
		return a.awaitScrub(ctx, vf, step.VF)
	case SetOverride:
		return vf.SetOverride(driver)
	case ClearOverride:
		return vf.SetOverride("")
	case Bind:
		if err := a.checkBAR(vf, step.VF); err != nil {
			return err
		}
		if pci.IsVFIO(driver) {
			if err := vf.CheckGroup(); err != nil {
				return err
			}
		}
		return vf.Bind(driver)
	case Verify:
		return a.verify(ctx, vf.Address, step.Quota.MemoryBytes)
	default:
		return errors.ErrUnsupported
	}
}

// checkBAR goes by the BAR that the VF really got. No write of a quota checks it, and the backport
// would shrink the VF, or map its second tile into the next VF's BAR.
func (a *applier) checkBAR(vf pci.Function, index int) error {
	r := reader{tree: a.machine.Sysfs}
	quota := r.quota(a.files, function(index)).MemoryBytes
	bar, known := vf.BAR(pci.MemoryBAR)
	if known && quota > bar {
		return fmt.Errorf("its BAR holds only %d of its %d MiB", bar/mib, quota/mib)
	}
	return r.err
}

func (a *applier) setSlice(function string, slice TimeSlice) error {
	if err := a.set(a.files.quantum, function, slice.QuantumMs); err != nil {
		return err
	}
	return a.set(a.files.timeout, function, slice.TimeoutUs)
}

func (a *applier) setQuota(function string, want Quota) error {
	for _, setting := range []struct {
		attribute attribute
		value     uint64
	}{
		{a.files.memory, want.MemoryBytes / uint64(max(1, len(a.files.memory)))},
		{a.files.ggtt, want.GGTTBytes},
		{a.files.contexts, want.Contexts},
		{a.files.doorbells, want.Doorbells},
	} {
		if err := a.set(setting.attribute, function, setting.value); err != nil {
			return err
		}
	}
	r := reader{tree: a.machine.Sysfs}
	got := r.quota(a.files, function)
	if r.err == nil && got.MemoryBytes < want.MemoryBytes {
		return fmt.Errorf("the kernel gave only %d MiB", got.MemoryBytes/mib)
	}
	return r.err
}

func (a *applier) verify(ctx context.Context, vf string, wantBytes uint64) error {
	deadline := a.clock.Now().Add(nodeTimeout)
	nodes := a.machine.Nodes(vf)
	for nodes.Render == "" || !sysfs.Exists(a.machine.Devfs, path.Join("dri", nodes.Render)) {
		if a.clock.Now().After(deadline) {
			return fmt.Errorf("%s has no render node after %s", vf, nodeTimeout)
		}
		if err := a.pause(ctx, nodePoll); err != nil {
			return err
		}
		nodes = a.machine.Nodes(vf)
	}
	if wantBytes == 0 {
		return nil
	}
	// Where there is a quota, it has been read back already.
	memory, err := a.machine.Memory(vf, a.files.driver, nodes)
	switch {
	case !a.files.Sizable && err != nil:
		return fmt.Errorf("read back its size: %w", err)
	case !a.files.Sizable && memory.Total < wantBytes:
		return fmt.Errorf("the kernel gave only %d MiB of %d", memory.Total/mib, wantBytes/mib)
	case a.files.Interface != I915Prelim && memory.CPUVisible > 0 && memory.CPUVisible < memory.Total:
		return fmt.Errorf("its BAR shows only %d of %d MiB, which compute libraries refuse", memory.CPUVisible/mib, memory.Total/mib)
	}
	return nil
}

func (a *applier) set(attribute attribute, function string, value uint64) error {
	for _, name := range attribute.of(function) {
		if err := a.write(name, strconv.FormatUint(value, 10)); err != nil {
			return err
		}
	}
	return nil
}

func (a *applier) write(name, value string) error {
	return a.machine.Sysfs.WriteFile(name, []byte(value))
}

func (a *applier) pause(ctx context.Context, duration time.Duration) error {
	if duration <= 0 {
		return nil
	}
	select {
	case <-a.clock.After(duration):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
