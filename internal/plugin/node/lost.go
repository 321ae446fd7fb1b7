package node

import (
	"fmt"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/hang"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// noteLosses finds the prepared claims whose pods must go, although their GPU is well.
func (n *Node) noteLosses(inventory discovery.Inventory) {
	wedged, lost, owners := n.wedgedClaims(inventory), map[string]v1alpha2.LostClaim{}, map[string]string{}
	for _, gpu := range inventory.GPUs {
		owners[gpu.Card], owners[gpu.Render] = gpu.Address, gpu.Address
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for uid, stored := range n.state.FormerNodes {
		nodes := maps.Clone(stored)
		for name, former := range nodes {
			former.PassedOn = former.PassedOn || owners[name] != "" && owners[name] != former.Address
			nodes[name] = former
		}
		if !maps.Equal(nodes, stored) {
			n.apply(func(state *checkpoint.State) { state.FormerNodes[uid] = nodes })
		}
		if loss := lossOf(nodes); loss.StartedBefore != nil {
			lost[uid] = loss
		}
	}
	n.lost, n.wedged = lost, wedged
	n.announce()
}

// lossOf names the containers that have a number which has passed on, if any has.
func lossOf(nodes map[string]checkpoint.FormerNode) (loss v1alpha2.LostClaim) {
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

// wedgedClaims asks each container's VF, which has a driver of its own and can fail by itself. A
// taint would evict the pods of its siblings too.
func (n *Node) wedgedClaims(inventory discovery.Inventory) map[string]v1alpha2.LostClaim {
	n.mu.Lock()
	claims := n.state.Claims
	n.mu.Unlock()
	lost, functions := map[string]v1alpha2.LostClaim{}, inventory.Functions()
	for uid, claim := range claims {
		for _, device := range claim.Devices {
			vf := functions[names.Address(device.UID)]
			if device.Mode != v1alpha2.ModeVF || vf.Render == "" {
				continue
			}
			wedged, _ := hang.Call(n.guard, device.ParentUID, func() (wedged bool, _ error) {
				if !n.config.Machine.Function(vf.Address).Suspended() {
					wedged, _ = n.config.Machine.Wedged(vf.Driver, vf.Nodes)
				}
				return wedged, nil
			})
			if wedged {
				lost[uid] = v1alpha2.LostClaim{Cause: fmt.Sprintf("the driver of VF %s has declared it wedged", vf.Address)}
			}
		}
	}
	return lost
}
