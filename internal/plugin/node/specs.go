package node

import (
	"errors"
	"maps"
	"reflect"
	"slices"

	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/hang"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/cdi"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// specWriter keeps the claims' CDI specs in step with the checkpoint. The number of each device node is
// in the checkpoint before a spec lists it. It needs the store's lock, except in repair: with one of its
// own, it could write the spec of a claim that has just been released, and whose device is another's.
type specWriter struct {
	store *checkpoint.Store
	dir   Specs
	clock clock.PassiveClock
	// find, without the lock, and ready, under it, fail while a claim is to have no spec.
	find  func(uid string, claim checkpoint.Claim) (checkpoint.Claim, []cdi.Device, error)
	ready func(uid string, devices []v1alpha2.AllocatedGpu) error

	// written is what each claim's spec was last given, and inherited what Intel's IDs were. That is nil
	// while it is not known.
	written   map[string]*spec
	inherited map[string]cdi.Device
}

// spec is one writing of a claim's CDI spec.
type spec struct{ devices []cdi.Device }

func (w *specWriter) write(uid string, devices []cdi.Device) (err error) {
	held, nodes := w.store.Current().HeldNodes[uid], cdi.HeldNodes(devices)
	changed := !maps.Equal(held, nodes)
	if changed && len(held) > 0 {
		err = w.takeNodes(uid)
	}
	if changed && len(nodes) > 0 && err == nil {
		err = w.giveNodes(uid, nodes)
	}
	if err == nil {
		err = w.dir.Write(uid, devices)
	}
	if err == nil {
		w.written[uid] = &spec{devices}
	}
	return err
}

// takeNodes removes a claim's spec. That needs no room on the disk, which has the numbers already.
func (w *specWriter) takeNodes(uid string) error {
	// giveNodes insists on the mark. Until then, the missing spec says as much.
	_ = w.dir.SetRenumbered(uid, true)
	err := w.dir.Write(uid, nil)
	if err == nil {
		w.written[uid] = &spec{}
	}
	w.store.Apply(func(cp *checkpoint.State) {
		cp.OutdateNodes(uid, w.clock.Now())
		if err == nil {
			cp.GiveNodes(uid, nil)
		}
	})
	return err
}

// giveNodes must succeed before a spec lists the nodes.
func (w *specWriter) giveNodes(uid string, nodes map[string]string) error {
	if len(w.store.Current().FormerNodes[uid]) > 0 {
		if err := w.dir.SetRenumbered(uid, true); err != nil {
			return err
		}
	}
	return w.store.Commit(func(cp *checkpoint.State) { cp.GiveNodes(uid, nodes) })
}

// remove deletes the specs of a claim that is about to leave the checkpoint.
func (w *specWriter) remove(uid string) error {
	if err := errors.Join(w.dir.Remove(uid), w.dir.SetRenumbered(uid, false)); err != nil {
		return err
	}
	delete(w.written, uid)
	if w.store.Current().Claims[uid].InheritedIDs != nil {
		// The next repair tries again, and until then the kubelet gives the IDs to nobody new.
		_ = w.writeInherited()
	}
	return nil
}

// removeStrays deletes the specs and marks that the checkpoint does not account for.
func (w *specWriter) removeStrays() error {
	existing, err := w.dir.Claims()
	for _, uid := range existing {
		if _, prepared := w.store.Current().Claims[uid]; !prepared {
			err = errors.Join(err, w.dir.Remove(uid))
		}
	}
	marked, unlisted := w.dir.Renumbered()
	for _, uid := range marked {
		if len(w.store.Current().FormerNodes[uid]) == 0 {
			err = errors.Join(err, w.dir.SetRenumbered(uid, false))
		}
	}
	return errors.Join(err, unlisted)
}

// repair removes the specs of unknown claims and writes missing and outdated ones again: a
// container that restarts needs its spec, and the kubelet does not ask for it.
func (w *specWriter) repair() error {
	w.store.Lock()
	uids := slices.Sorted(maps.Keys(w.store.Current().Claims))
	existing, err := w.dir.Claims()
	err = errors.Join(err, w.removeStrays())
	w.store.Unlock()

	for _, uid := range uids {
		err = errors.Join(err, w.repairOne(uid, slices.Contains(existing, uid)))
	}
	w.store.Lock()
	defer w.store.Unlock()
	if len(existing) == 0 {
		// The directory may have been emptied.
		w.inherited = nil
	}
	return errors.Join(err, w.writeInherited())
}

// repairOne takes a spec away while its devices are, since their node numbers may pass to another
// claim, and while another claim's containers can open them.
func (w *specWriter) repairOne(uid string, exists bool) error {
	w.store.Lock()
	claim, before := w.store.Current().Claims[uid], w.written[uid]
	w.store.Unlock()
	_, devices, missing := w.find(uid, claim)
	// Of a claim with admin access alone, a rebuilt checkpoint may know no devices.
	unknown := errors.Is(missing, hang.ErrNoAnswer) || len(claim.Devices)+len(claim.Admin) == 0

	w.store.Lock()
	defer w.store.Unlock()
	if missing != nil || w.ready(uid, claim.Devices) != nil {
		devices = nil
	}
	overtaken := w.written[uid] != before || !reflect.DeepEqual(w.store.Current().Claims[uid], claim)
	current := before != nil && exists == (devices != nil) && reflect.DeepEqual(before.devices, devices)
	if unknown || overtaken || current && maps.Equal(w.store.Current().HeldNodes[uid], cdi.HeldNodes(devices)) {
		return nil
	}
	return w.write(uid, devices)
}

// writeInherited keeps the CDI IDs of Intel's driver in step with the claims' specs.
func (w *specWriter) writeInherited() error {
	desired := map[string]cdi.Device{}
	// An ID that a monitor shares with a tenant stands for what the tenant has.
	for _, held := range []bool{false, true} {
		for uid, s := range w.written {
			claim := w.store.Current().Claims[uid]
			for i, ids := range claim.InheritedIDs {
				for _, id := range ids {
					if i < len(s.devices) && i < len(claim.Devices) == held {
						desired[id] = s.devices[i]
					}
				}
			}
		}
	}
	if reflect.DeepEqual(desired, w.inherited) {
		return nil
	}
	w.inherited = nil
	err := w.dir.WriteInherited(desired)
	if err == nil {
		w.inherited = desired
	}
	return err
}
