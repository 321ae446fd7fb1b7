package node

import (
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
)

// Unprepare takes a claim's devices back. It does not wait for the hardware: the claim's VFs lose
// their slots, and so are scrubbed before anyone gets them. An unknown claim is no error, and neither
// is a full disk, which only the end of pods may fix.
func (n *Node) Unprepare(uid string) error { return n.release(uid, false) }

// Disown makes a claim dormant until its next Prepare: the kubelet may never unprepare it.
func (n *Node) Disown(uid string) { n.locked(func() { n.claims.Disown(uid) }) }

// Abandon is Unprepare for a dormant claim, and else does nothing.
func (n *Node) Abandon(uid string) error { return n.release(uid, true) }

func (n *Node) release(uid string, onlyIfDormant bool) error {
	atRisk := n.quarantine.AtRiskFrom(uid)
	n.store.Lock()
	defer n.store.Unlock()
	if onlyIfDormant && !n.claims.IsDormant(uid) {
		return nil
	}
	if err := n.specs.Remove(uid); err != nil {
		return err
	}
	n.claims.Release(uid)
	delete(n.wedged, uid)
	if _, prepared := n.store.Current().Claims[uid]; !prepared {
		n.store.Notify()
		return nil
	}
	n.store.Apply(func(cp *checkpoint.State) {
		n.quarantine.Release(cp, uid, atRisk)
		cp.RemoveClaim(uid)
	})
	return nil
}
