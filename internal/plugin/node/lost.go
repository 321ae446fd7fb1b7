package node

import (
	"fmt"
	"maps"
	"path"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/hang"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/cdi"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// formerNode is a DRM node that has left a claim's spec. Containers that were started with it keep
// its number, and the kernel gives that to the next function that is bound.
type formerNode struct {
	address string
	until   time.Time
	// passedOn is true once another function has had the number.
	passedOn bool
}

// heldNodes returns the PCI address behind each DRM node of a tenant.
func heldNodes(devices []cdi.Device) map[string]string {
	nodes := map[string]string{}
	for _, device := range devices {
		for _, function := range device.Functions {
			for _, node := range []cdi.Node{function.Card, function.Render} {
				if node.Path != "" && device.Mode != v1alpha2.ModeMonitor {
					nodes[path.Base(node.Path)] = function.Address
				}
			}
		}
	}
	return nodes
}

// succeededBy returns the spec that takes the place of this one, which may be nil.
func (s *spec) succeededBy(devices []cdi.Device, now time.Time) *spec {
	next := &spec{devices: devices, former: map[string]formerNode{}}
	if s != nil {
		maps.Copy(next.former, s.former)
		for name, address := range heldNodes(s.devices) {
			next.former[name] = formerNode{address: address, until: now}
		}
		for name := range heldNodes(devices) {
			delete(next.former, name)
		}
	}
	return next
}

// noteLosses finds the prepared claims whose pods must go, although their GPU is well.
func (n *Node) noteLosses(inventory discovery.Inventory) {
	lost, owners := n.wedgedClaims(inventory), map[string]string{}
	for _, gpu := range inventory.GPUs {
		owners[gpu.Card], owners[gpu.Render] = gpu.Address, gpu.Address
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for uid, s := range n.specs {
		var last formerNode
		for name, former := range s.former {
			former.passedOn = former.passedOn || owners[name] != "" && owners[name] != former.address
			if s.former[name] = former; former.passedOn && !former.until.Before(last.until) {
				last = former
			}
		}
		if last.passedOn {
			lost[uid] = v1alpha2.LostClaim{
				Cause:         "its device was unbound, and the number of its device node has passed to another",
				StartedBefore: new(metav1.NewTime(last.until.Truncate(time.Second))),
			}
		}
	}
	n.lost = lost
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
