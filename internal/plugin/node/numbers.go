package node

import (
	"errors"
	"slices"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/cdi"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// A container keeps the numbers of the DRM nodes that it started with, whatever the kernel does with
// them later. So each number is in the checkpoint before a spec lists it, and stays until the claim ends.

// recallNodes is for the start. It fills in the numbers that the checkpoint does not have.
func (n *Node) recallNodes(marked []string) {
	for uid, claim := range n.state.Claims {
		if claim.BootID != n.config.BootID {
			// No container outlives a reboot.
			n.state.ForgetNodes(uid)
			continue
		}
		known, renumbered := n.state.HasNodes(uid), slices.Contains(marked, uid)
		listed := n.config.Specs.HeldNodes(uid)
		// Intel's driver has specs of its own.
		hadSpec := claim.InheritedIDs == nil && slices.ContainsFunc(claim.Devices, func(device v1alpha2.AllocatedGpu) bool { return !device.VFIO })
		if !known && hadSpec && (renumbered || len(listed) == 0) {
			// A container that starts within this very second has a spec of ours.
			until := n.config.Clock.Now().UTC().Truncate(time.Second).Add(-time.Second)
			n.state.FormerNodes[uid] = map[string]checkpoint.FormerNode{checkpoint.AnyNode: {Until: until, PassedOn: renumbered}}
			if !renumbered {
				// Its containers are on its devices, so two such claims need not wait for each other.
				_, devices, _ := n.locate(claim)
				listed = cdi.HeldNodes(devices)
			}
		}
		if len(n.state.HeldNodes[uid]) == 0 {
			n.state.GiveNodes(uid, listed)
		}
	}
}

// takeNodes removes a claim's spec. That needs no room on the disk, which has the numbers already. It
// needs the lock.
func (n *Node) takeNodes(uid string) error {
	// giveNodes insists on the mark. Until then, the missing spec says as much.
	_ = n.config.Specs.SetRenumbered(uid, true)
	err := n.config.Specs.Write(uid, nil)
	if err == nil {
		n.specs[uid] = &spec{}
	}
	n.apply(func(state *checkpoint.State) {
		if state.OutdateNodes(uid, n.config.Clock.Now()); err == nil {
			state.GiveNodes(uid, nil)
		}
	})
	return err
}

// giveNodes must succeed before a spec lists the nodes. It needs the lock.
func (n *Node) giveNodes(uid string, nodes map[string]string) error {
	if len(n.state.FormerNodes[uid]) > 0 {
		if err := n.config.Specs.SetRenumbered(uid, true); err != nil {
			return err
		}
	}
	return n.commit(func(state *checkpoint.State) { state.GiveNodes(uid, nodes) })
}

// removeStrayMarks needs the lock.
func (n *Node) removeStrayMarks() error {
	marked, err := n.config.Specs.Renumbered()
	for _, uid := range marked {
		if len(n.state.FormerNodes[uid]) == 0 {
			err = errors.Join(err, n.config.Specs.SetRenumbered(uid, false))
		}
	}
	return err
}
