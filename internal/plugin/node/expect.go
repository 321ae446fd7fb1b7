package node

import (
	"maps"
	"reflect"
	"slices"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// Expect saves reserved claims ahead of their Prepare, which then need not wait for the disk. They
// hold nothing until then. It leaves out those that change hardware, whose records come with that.
func (n *Node) Expect(claims ...ledger.Claim) {
	n.mu.Lock()
	defer n.mu.Unlock()
	next := n.state.Clone()
	for _, claim := range claims {
		record, err := n.reservedRecord(claim)
		if err == nil && check(claim) == nil && !slices.ContainsFunc(record.Devices, changesHardware) {
			next.Expected[claim.UID] = record
		}
	}
	n.keepExpected(next)
}

func changesHardware(device v1alpha2.AllocatedGpu) bool {
	return device.Mode == v1alpha2.ModeVF || device.VFIO
}

// keepExpected saves the claims that a state still expects, if they are not the checkpoint's. Prepare
// does without if that fails. It needs the lock.
func (n *Node) keepExpected(state checkpoint.State) {
	if expected := n.stillExpected(state); !reflect.DeepEqual(expected, n.state.Expected) {
		n.state.Expected = expected
		_ = n.save(n.state)
	}
}

// stillExpected keeps those claims that are reserved, and fit beside the prepared ones and each
// other, because a restart counts them all as prepared. It needs the lock.
func (n *Node) stillExpected(state checkpoint.State) map[string]checkpoint.Claim {
	kept := map[string]checkpoint.Claim{}
	if len(state.Expected) == 0 {
		return kept
	}
	book := n.book(state.Claims)
	for _, uid := range slices.Sorted(maps.Keys(state.Expected)) {
		claim := state.Expected[uid]
		_, prepared := state.Claims[uid]
		reservation, reserved := n.reservations[uid]
		if !prepared && reserved && !n.spent.Has(uid) && slices.Equal(reservation.Gpus, claim.Devices) && book.Admit(uid, claim.Devices) == nil {
			kept[uid] = claim
		}
	}
	return kept
}

// record puts a prepared claim in the checkpoint. One that is on disk as expected is only moved in
// memory, and the next save catches up. It needs the lock.
func (n *Node) record(uid string, claim checkpoint.Claim, nodes map[string]string) error {
	if earlier, known := n.state.Claims[uid]; known && reflect.DeepEqual(earlier, claim) {
		return nil
	}
	add := func(state *checkpoint.State) {
		// This spares writeSpec a save of its own.
		if state.Claims[uid] = claim; !state.HasNodes(uid) {
			state.GiveNodes(uid, nodes)
		}
	}
	if expected, known := n.state.Expected[uid]; !known || n.unsaved || !reflect.DeepEqual(expected, claim) {
		return n.commit(add)
	}
	n.state, n.diskLags = n.state.Clone(), true
	add(&n.state)
	delete(n.state.Expected, uid)
	n.announce()
	return nil
}

// assumePrepared is for the start, when any expected claim may have been handed over. One that has no
// spec to show for it becomes dormant, since the kubelet may never unprepare it.
func (n *Node) assumePrepared(injected []string) {
	for uid, claim := range n.state.Expected {
		if !slices.Contains(injected, uid) {
			claim.BootID = ""
		}
		if _, inherited := n.state.Claims[uid]; !inherited {
			n.state.Claims[uid] = claim
		}
	}
	clear(n.state.Expected)
}
