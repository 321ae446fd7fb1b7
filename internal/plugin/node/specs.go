package node

import (
	"errors"
	"maps"
	"reflect"
	"slices"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/hang"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/cdi"
)

// spec is one writing of a claim's CDI spec.
type spec struct{ devices []cdi.Device }

// writeSpec needs the lock.
func (n *Node) writeSpec(uid string, devices []cdi.Device) (err error) {
	held, nodes := n.state.HeldNodes[uid], cdi.HeldNodes(devices)
	changed := !maps.Equal(held, nodes)
	if changed && len(held) > 0 {
		err = n.takeNodes(uid)
	}
	if changed && len(nodes) > 0 && err == nil {
		err = n.giveNodes(uid, nodes)
	}
	if err == nil {
		err = n.config.Specs.Write(uid, devices)
	}
	if err == nil {
		n.specs[uid] = &spec{devices}
	}
	return err
}

// removeStraySpecs needs the lock.
func (n *Node) removeStraySpecs() error {
	written, err := n.config.Specs.Claims()
	for _, uid := range written {
		if _, prepared := n.state.Claims[uid]; !prepared {
			err = errors.Join(err, n.config.Specs.Remove(uid))
		}
	}
	return errors.Join(err, n.removeStrayMarks())
}

// repairSpecs removes the specs of unknown claims and writes missing and outdated ones again: a
// container that restarts needs its spec, and the kubelet does not ask for it.
func (n *Node) repairSpecs() error {
	n.mu.Lock()
	uids := slices.Sorted(maps.Keys(n.state.Claims))
	written, err := n.config.Specs.Claims()
	err = errors.Join(err, n.removeStraySpecs())
	n.mu.Unlock()

	for _, uid := range uids {
		err = errors.Join(err, n.repairSpec(uid, slices.Contains(written, uid)))
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(written) == 0 {
		// The directory may have been emptied.
		n.inherited = nil
	}
	return errors.Join(err, n.writeInherited())
}

// repairSpec takes a spec away while its devices are, since their node numbers may pass to another
// claim, and while another claim's containers can open them.
func (n *Node) repairSpec(uid string, exists bool) error {
	n.mu.Lock()
	claim, before := n.state.Claims[uid], n.specs[uid]
	n.mu.Unlock()
	_, devices, missing := n.locate(claim)
	// Of a claim with admin access alone, a rebuilt checkpoint may know no devices.
	unknown := errors.Is(missing, hang.ErrNoAnswer) || len(claim.Devices)+len(claim.Admin) == 0
	if missing == nil {
		missing = n.checkAlone(uid, devices)
	}

	n.mu.Lock()
	defer n.mu.Unlock()
	if missing != nil || n.hardwareReady(uid, claim.Devices) != nil {
		devices = nil
	}
	overtaken := n.specs[uid] != before || !reflect.DeepEqual(n.state.Claims[uid], claim)
	written := before != nil && exists == (devices != nil) && reflect.DeepEqual(before.devices, devices)
	if unknown || overtaken || written && maps.Equal(n.state.HeldNodes[uid], cdi.HeldNodes(devices)) {
		return nil
	}
	return n.writeSpec(uid, devices)
}

// writeInherited keeps the CDI IDs of Intel's driver in step with the claims' specs. It needs the lock.
func (n *Node) writeInherited() error {
	wanted := map[string]cdi.Device{}
	// An ID that a monitor shares with a tenant stands for what the tenant has.
	for _, held := range []bool{false, true} {
		for uid, s := range n.specs {
			claim := n.state.Claims[uid]
			for i, ids := range claim.InheritedIDs {
				for _, id := range ids {
					if i < len(s.devices) && i < len(claim.Devices) == held {
						wanted[id] = s.devices[i]
					}
				}
			}
		}
	}
	if reflect.DeepEqual(wanted, n.inherited) {
		return nil
	}
	n.inherited = nil
	err := n.config.Specs.WriteInherited(wanted)
	if err == nil {
		n.inherited = wanted
	}
	return err
}
