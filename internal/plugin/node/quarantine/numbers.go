package quarantine

import (
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// Recall is for the start. It fills in the numbers that a loaded checkpoint does not have, from inSpec,
// which reads a claim's CDI spec. marked names the claims whose specs have been renumbered.
func Recall(cp checkpoint.State, bootID string, now time.Time, marked []string, inSpec func(uid string) map[string]string, locator Locator) {
	for uid, claim := range cp.Claims {
		if claim.BootID != bootID {
			// No container outlives a reboot.
			cp.ForgetNodes(uid)
			continue
		}
		known, renumbered := cp.HasNodes(uid), slices.Contains(marked, uid)
		listed := inSpec(uid)
		// Intel's driver has specs of its own.
		hadSpec := claim.InheritedIDs == nil && slices.ContainsFunc(claim.Devices, func(device v1alpha2.AllocatedGpu) bool { return !device.VFIO })
		if !known && hadSpec && (renumbered || len(listed) == 0) {
			// A container that starts within this very second has a spec of ours.
			until := now.UTC().Truncate(time.Second).Add(-time.Second)
			cp.FormerNodes[uid] = map[string]checkpoint.FormerNode{checkpoint.AnyNode: {Until: until, PassedOn: renumbered}}
			if !renumbered {
				// Its containers are on its devices, so two such claims need not wait for each other.
				listed, _ = locator.Nodes(claim.Devices...)
			}
		}
		if len(cp.HeldNodes[uid]) == 0 {
			cp.GiveNodes(uid, listed)
		}
	}
}

// NotePassedOn records which former nodes a scan has found on another GPU.
func (q *Quarantine) NotePassedOn(gpus []discovery.GPU) {
	owners := map[string]string{}
	for _, gpu := range gpus {
		owners[gpu.Card], owners[gpu.Render] = gpu.Address, gpu.Address
	}
	q.store.Lock()
	defer q.store.Unlock()
	for uid, stored := range q.store.Current().FormerNodes {
		nodes := maps.Clone(stored)
		for name, former := range nodes {
			former.PassedOn = former.PassedOn || owners[name] != "" && owners[name] != former.Address
			nodes[name] = former
		}
		if !maps.Equal(nodes, stored) {
			q.store.Apply(func(cp *checkpoint.State) { cp.FormerNodes[uid] = nodes })
		}
	}
}

// LossOf names the containers that have a number which has passed on, if any has.
func LossOf(nodes map[string]checkpoint.FormerNode) (loss v1alpha2.LostClaim) {
	for name, former := range nodes {
		if !former.PassedOn || loss.StartedBefore != nil && former.Until.Before(loss.StartedBefore.Time) {
			continue
		}
		loss = v1alpha2.LostClaim{
			Cause:         "its device was unbound, and the number of its device node has passed to another",
			StartedBefore: new(metav1.NewTime(former.Until)),
		}
		if name == checkpoint.AnyNode {
			loss.Cause = "its device was unbound, and the plugin has lost its record of the device nodes that it had"
		}
	}
	return loss
}
