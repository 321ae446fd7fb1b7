package node

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/hang"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/cdi"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

var (
	errNotReserved  = errors.New("the controller has not reserved its devices; is it running? If so, the claim's Events say why")
	errKeepsFailing = errors.New("it keeps failing")
	errUnprepared   = errors.New("it was unprepared meanwhile")
)

// pendingClaim is shared by the calls that prepare one claim at the same time.
type pendingClaim struct {
	checkpoint.Claim
	calls int
}

// Prepare makes a claim's devices ready and writes its CDI spec. There, the claim's held results
// come first and its admin results after them, in order.
//
// It waits, with no lock, for a reservation, for earlier claims to leave, for the hardware, and for
// the end of others' containers that could open it. If ctx ends first, the error says what it was
// waiting for. It can be repeated, and then needs no reservation.
func (n *Node) Prepare(ctx context.Context, claim ledger.Claim) error {
	if err := check(claim); err != nil {
		return err
	}
	var pending *pendingClaim
	if err := n.await(ctx, func() (err error) { pending, err = n.admit(claim); return err }); err != nil {
		return err
	}
	defer n.withdraw(claim.UID, pending)

	for {
		if err := n.await(ctx, func() error { return n.hardwareReady(claim.UID, pending.Devices) }); err != nil {
			return err
		}
		prepared, devices, err := n.locate(pending.Claim)
		if err == nil {
			err = n.checkUndivided(pending.Claim)
		}
		if err == nil {
			err = n.checkAlone(claim.UID, devices)
		}
		if errors.Is(err, hang.ErrNoAnswer) || errors.As(err, new(exposure)) {
			select {
			case <-n.config.Clock.After(firstRetry):
				continue
			case <-ctx.Done():
			}
		}
		if gone, ok := errors.AsType[*vfGoneError](err); ok && ctx.Err() == nil {
			if err = n.forget(gone.device); err == nil {
				continue
			}
		}
		if err != nil {
			return err
		}
		return n.handOver(ctx, claim.UID, pending, prepared, devices)
	}
}

func check(claim ledger.Claim) error {
	return errors.Join(cdi.CheckUID(claim.UID), claim.Authorize())
}

// reservedRecord returns a claim with the devices of its reservation. It needs the lock.
func (n *Node) reservedRecord(claim ledger.Claim) (checkpoint.Claim, error) {
	record := checkpoint.Claim{Namespace: claim.Namespace, Name: claim.Name, BootID: n.config.BootID, Pods: claim.Pods}
	for _, result := range claim.Admin {
		record.Admin = append(record.Admin, result.Device)
	}
	// Admin access holds nothing, but its reservation shows that the class admits the namespace.
	reservation, reserved := n.reservations[claim.UID]
	if record.Devices = reservation.Gpus; !reserved || !claim.Matches(record.Devices) {
		return record, errNotReserved
	}
	return record, nil
}

// admit makes a claim pending if it is reserved and fits beside what the checkpoint holds.
func (n *Node) admit(claim ledger.Claim) (*pendingClaim, error) {
	holders := n.holders()
	record, unreserved := n.reservedRecord(claim)
	if earlier, holds := holders[claim.UID]; holds {
		if !claim.Matches(earlier.AsAllocated()) {
			return nil, ledger.ErrReallocated
		}
		record.Devices, record.InheritedIDs, record.Pods = earlier.Devices, earlier.InheritedIDs, earlier.Pods
	} else if unreserved != nil {
		return nil, unreserved
	} else if err := n.book(holders).Admit(claim.UID, record.Devices); err != nil {
		return nil, err
	}
	if n.pending[claim.UID] == nil {
		n.pending[claim.UID] = &pendingClaim{Claim: record}
		n.spent.Delete(claim.UID)
		n.announce()
	}
	n.pending[claim.UID].calls++
	return n.pending[claim.UID], nil
}

func (n *Node) withdraw(uid string, pending *pendingClaim) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if pending.calls--; pending.calls == 0 && n.pending[uid] == pending {
		delete(n.pending, uid)
		// One that has been handed over holds the same as before.
		if _, prepared := n.state.Claims[uid]; !prepared || n.isDormant(uid) {
			n.announce()
		}
	}
}

// hardwareReady needs the lock. Once it is true for a holder, the workers keep it true.
func (n *Node) hardwareReady(uid string, devices []v1alpha2.AllocatedGpu) error {
	for _, device := range devices {
		gpu := ledger.GPUOf(device)
		record, hasVFs := n.state.VFs[gpu]
		index, tenancy := checkpoint.TenancyOf(uid, device)
		var err error
		switch rebinding, rebound := n.state.Rebound[gpu]; {
		case n.absence.displaced.Has(gpu):
			err = fmt.Errorf("another GPU has taken the place of %s", gpu)
		case device.Mode == v1alpha2.ModeVF:
			if record.Slots[index] != (checkpoint.Slot{Tenancy: tenancy, Ready: true}) {
				err = fmt.Errorf("VF %d of GPU %s is not ready yet", index, gpu)
			}
		case hasVFs:
			err = fmt.Errorf("the VFs of GPU %s are not removed yet", gpu)
		case device.VFIO && (rebinding.Claim != uid || !rebinding.Ready):
			err = fmt.Errorf("GPU %s is not bound to VFIO yet", gpu)
		case !device.VFIO && rebound:
			err = fmt.Errorf("GPU %s is not back from VFIO yet", gpu)
		}
		if cause := n.failedClaims[gpu][uid]; err != nil && cause != nil {
			return fmt.Errorf("%w, and %w: %w", err, errKeepsFailing, cause)
		}
		if err != nil {
			return n.withCause(gpu, err)
		}
	}
	return nil
}

// withCause adds to err why a GPU has not reached its goal, if that is known. It needs the lock.
func (n *Node) withCause(gpu string, err error) error {
	if cause := n.failures[gpu]; cause != nil {
		return fmt.Errorf("%w: %w", err, cause)
	}
	return err
}

// forget has a VF made again that went behind our back.
func (n *Node) forget(vf v1alpha2.AllocatedGpu) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	index, _ := checkpoint.TenancyOf("", vf)
	return n.commit(func(state *checkpoint.State) { delete(state.VFs[vf.ParentUID].Slots, index) })
}

// handOver has the claim on disk before it writes the spec, so no container can have a device that
// the checkpoint does not know of.
func (n *Node) handOver(ctx context.Context, uid string, pending *pendingClaim, prepared checkpoint.Claim, devices []cdi.Device) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.pending[uid] != pending {
		return errUnprepared
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err := n.hardwareReady(uid, prepared.Devices); err != nil {
		return err
	}
	if err := n.record(uid, prepared, cdi.HeldNodes(devices)); err != nil {
		return err
	}
	n.disowned.Delete(uid)
	if err := n.writeSpec(uid, devices); err != nil || prepared.InheritedIDs == nil {
		return err
	}
	return n.writeInherited()
}

// Addresses returns the PCI addresses of a prepared claim's held devices, in order.
func (n *Node) Addresses(uid string) []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	var addresses []string
	for _, device := range n.state.Claims[uid].Devices {
		addresses = append(addresses, names.Address(device.UID))
	}
	return addresses
}

// record puts a prepared claim in the checkpoint. It needs the lock.
func (n *Node) record(uid string, claim checkpoint.Claim, nodes map[string]string) error {
	if earlier, known := n.state.Claims[uid]; known && reflect.DeepEqual(earlier, claim) {
		return nil
	}
	return n.commit(func(state *checkpoint.State) {
		// This spares writeSpec a save of its own.
		if state.Claims[uid] = claim; !state.HasNodes(uid) {
			state.GiveNodes(uid, nodes)
		}
	})
}
