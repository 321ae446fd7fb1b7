package node

import (
	"errors"
	"maps"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
)

// Unprepare takes a claim's devices back. It does not wait for the hardware: the claim's VFs lose
// their slots, and so are scrubbed before anyone gets them. An unknown claim is no error, and neither
// is a full disk, which only the end of pods may cure.
func (n *Node) Unprepare(uid string) error {
	vfs := n.vfsAtRiskFrom(uid)
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.unprepare(uid, vfs)
}

// Disown makes a claim dormant until its next Prepare: the kubelet may never unprepare it.
func (n *Node) Disown(uid string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if _, prepared := n.state.Claims[uid]; prepared {
		n.disowned.Insert(uid)
		n.announce()
	}
}

// Abandon is Unprepare for a dormant claim, and else does nothing.
func (n *Node) Abandon(uid string) error {
	vfs := n.vfsAtRiskFrom(uid)
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.isDormant(uid) {
		return nil
	}
	return n.unprepare(uid, vfs)
}

// isDormant needs the lock.
func (n *Node) isDormant(uid string) bool {
	claim, prepared := n.state.Claims[uid]
	return prepared && (claim.BootID != n.config.BootID || n.disowned.Has(uid)) && n.pending[uid] == nil
}

// unprepare needs the lock.
func (n *Node) unprepare(uid string, vfs []boundVF) error {
	if err := errors.Join(n.config.Specs.Remove(uid), n.config.Specs.SetRenumbered(uid, false)); err != nil {
		return err
	}
	if _, reserved := n.reservations[uid]; reserved {
		n.spent.Insert(uid)
	}
	delete(n.pending, uid)
	delete(n.specs, uid)
	delete(n.lost, uid)
	delete(n.wedged, uid)
	n.disowned.Delete(uid)
	maps.DeleteFunc(n.scrubbedAfter, func(e exposure, _ sets.Empty) bool { return e.claim == uid })
	claim, prepared := n.state.Claims[uid]
	if !prepared {
		n.announce()
		return nil
	}
	if claim.InheritedIDs != nil {
		// The next scan tries again, and until then the kubelet gives the IDs to nobody new.
		_ = n.writeInherited()
	}
	n.apply(func(state *checkpoint.State) {
		dropSlotsInReach(state, uid, vfs)
		delete(state.Claims, uid)
		state.ForgetNodes(uid)
		for gpu, rebinding := range state.Rebound {
			if rebinding.Claim == uid {
				rebinding.Claim, rebinding.Ready = "", false
				state.Rebound[gpu] = rebinding
			}
		}
		for _, record := range state.VFs {
			maps.DeleteFunc(record.Slots, func(_ int, slot checkpoint.Slot) bool { return slot.Claim == uid })
		}
	})
	return nil
}
