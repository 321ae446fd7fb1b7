package node

import (
	"fmt"
	"maps"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/hang"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// withLeaving adds to a claim's former nodes those that its spec loses in a change from some nodes to others.
func withLeaving(former map[string]checkpoint.FormerNode, from, to map[string]string, now time.Time) map[string]checkpoint.FormerNode {
	next := maps.Collect(maps.All(former))
	for name, address := range from {
		if _, stays := to[name]; !stays {
			next[name] = checkpoint.FormerNode{Address: address, Until: now.UTC().Truncate(time.Second), PassedOn: former[name].PassedOn}
		}
	}
	return next
}

// keepFormer records a claim's former nodes even if the save fails: a full disk must not keep a wrong
// spec in place, and the next scan saves again. It needs the lock.
func (n *Node) keepFormer(uid string, former map[string]checkpoint.FormerNode) {
	if maps.Equal(former, n.state.FormerNodes[uid]) {
		return
	}
	n.state = n.state.Clone()
	if n.state.FormerNodes[uid] = former; len(former) == 0 {
		delete(n.state.FormerNodes, uid)
	}
	_ = n.save(n.state)
}

// noteLosses finds the prepared claims whose pods must go, although their GPU is well.
func (n *Node) noteLosses(inventory discovery.Inventory) {
	wedged, lost, owners := n.wedgedClaims(inventory), map[string]v1alpha2.LostClaim{}, map[string]string{}
	for _, gpu := range inventory.GPUs {
		owners[gpu.Card], owners[gpu.Render] = gpu.Address, gpu.Address
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for uid, stored := range n.state.FormerNodes {
		var last checkpoint.FormerNode
		nodes := maps.Clone(stored)
		for name, former := range nodes {
			former.PassedOn = former.PassedOn || owners[name] != "" && owners[name] != former.Address
			if nodes[name] = former; former.PassedOn && !former.Until.Before(last.Until) {
				last = former
			}
		}
		if n.keepFormer(uid, nodes); last.PassedOn {
			lost[uid] = v1alpha2.LostClaim{
				Cause:         "its device was unbound, and the number of its device node has passed to another",
				StartedBefore: new(metav1.NewTime(last.Until)),
			}
		}
	}
	n.lost, n.wedged = lost, wedged
	n.announce()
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
