package node

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/hang"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/cdi"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// No spec gets a number that another claim's running containers have, and a VF that they could open is
// scrubbed after their end.

// statusLag is how long a container can have run before Config.RunsSince hears of it.
const statusLag = 5 * time.Second

// exposure is a DRM node whose number another claim's containers were given, until some time.
type exposure struct {
	node, claim, label string
	until              time.Time
}

func (e exposure) Error() string {
	if e.node == checkpoint.AnyNode {
		return fmt.Sprintf("the plugin has lost its record of which devices the pods of claim %s can open, so they must end first", e.label)
	}
	return fmt.Sprintf("its device has the node number of one that was unbound: pods of claim %s can open %s, and must end first", e.label, e.node)
}

// checkAlone fails with an exposure until the devices are the claim's alone.
func (n *Node) checkAlone(uid string, devices []cdi.Device) error {
	exposures := n.exposures(uid, cdi.HeldNodes(devices))
	for _, e := range exposures {
		if n.config.Clock.Since(e.until) < statusLag || n.config.RunsSince(e.claim, e.until) {
			n.mu.Lock()
			delete(n.scrubbedAfter, e)
			n.mu.Unlock()
			return e
		}
	}
	for _, e := range exposures {
		if err := n.scrubAfter(e); err != nil {
			return err
		}
	}
	return nil
}

// exposures leaves out the nodes that the claim has already.
func (n *Node) exposures(uid string, nodes map[string]string) (found []exposure) {
	n.mu.Lock()
	defer n.mu.Unlock()
	maps.DeleteFunc(nodes, func(name, address string) bool { return n.state.HeldNodes[uid][name] == address })
	// Each scan asks for each claim.
	if len(nodes) == 0 {
		return nil
	}
	for other, claim := range n.state.Claims {
		add := func(node string, until time.Time) {
			found = append(found, exposure{node, other, ledger.Label(other, claim.Namespace, claim.Name), until})
		}
		for name, address := range nodes {
			// Shares have their GPU in common.
			if other == uid || slices.ContainsFunc(claim.Devices, func(device v1alpha2.AllocatedGpu) bool { return names.Address(device.UID) == address }) {
				continue
			}
			if _, held := n.state.HeldNodes[other][name]; held {
				// No scan has corrected this spec yet.
				add(name, n.config.Clock.Now())
			}
			for _, node := range []string{name, checkpoint.AnyNode} {
				if former, had := n.state.FormerNodes[other][node]; had {
					add(node, former.Until)
				}
			}
		}
	}
	return found
}

// scrubAfter is for an exposure whose containers have ended. It fails with it if that starts a scrub.
func (n *Node) scrubAfter(e exposure) error {
	n.mu.Lock()
	done := n.scrubbedAfter.Has(e)
	n.mu.Unlock()
	if done {
		return nil
	}
	vfs := n.observeVFs()
	n.mu.Lock()
	defer n.mu.Unlock()
	scrubs := false
	err := n.commit(func(state *checkpoint.State) { scrubs = dropSlotsInReach(state, e.claim, vfs) })
	if err != nil {
		return err
	}
	if n.scrubbedAfter.Insert(e); scrubs {
		return fmt.Errorf("%w; they have only just ended", e)
	}
	return nil
}

// boundVF is a VF of ours with its DRM nodes. Those are nil if the kernel does not answer.
type boundVF struct {
	gpu   string
	index int
	nodes map[string]string
}

func (n *Node) observeVFs() (vfs []boundVF) {
	n.mu.Lock()
	records := n.state.VFs
	n.mu.Unlock()
	for gpu, record := range records {
		for index, slot := range record.Slots {
			if slot.VFIO {
				continue
			}
			vf := v1alpha2.AllocatedGpu{Mode: v1alpha2.ModeVF, ParentUID: gpu, VFIndex: uint64(index)}
			if _, devices, err := n.locate(checkpoint.Claim{Devices: []v1alpha2.AllocatedGpu{vf}}); err == nil {
				vfs = append(vfs, boundVF{gpu, index, cdi.HeldNodes(devices)})
			} else if errors.Is(err, hang.ErrNoAnswer) {
				vfs = append(vfs, boundVF{gpu: gpu, index: index})
			}
		}
	}
	return vfs
}

// vfsAtRiskFrom is observeVFs for a claim that ends. It spares itself the reads if the claim's numbers
// are all still its own.
func (n *Node) vfsAtRiskFrom(uid string) []boundVF {
	n.mu.Lock()
	state := n.state
	n.mu.Unlock()
	if len(state.VFs) == 0 || !state.HasNodes(uid) {
		return nil
	}
	if len(state.FormerNodes[uid]) == 0 {
		if _, devices, err := n.locate(checkpoint.Claim{Devices: state.Claims[uid].Devices}); err == nil && maps.Equal(cdi.HeldNodes(devices), state.HeldNodes[uid]) {
			return nil
		}
	}
	return n.observeVFs()
}

// dropSlotsInReach has the VFs scrubbed that a claim's containers could open, but none that its own
// claim's may be using. It reports whether there are any.
func dropSlotsInReach(state *checkpoint.State, intruder string, vfs []boundVF) (dropped bool) {
	for _, vf := range vfs {
		slot, taken := state.VFs[vf.gpu].Slots[vf.index]
		exposed := state.MayOpen(intruder, vf.nodes, true) && !state.MayOpen(slot.Claim, vf.nodes, false)
		if taken && (exposed || vf.nodes == nil && !state.HasNodes(slot.Claim)) {
			delete(state.VFs[vf.gpu].Slots, vf.index)
			dropped = true
		}
	}
	return dropped
}
