package node

import (
	"cmp"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/checkpoint"
	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/offer"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// SetRules replaces the admin's rules, from the next Rescan on.
func (n *Node) SetRules(rules offer.Rules) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.rules = rules
}

// SetFeatures replaces what the cluster is known to support, from the next Rescan on.
func (n *Node) SetFeatures(features offer.Features) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.config.Features = features
}

// Rescan reads the machine and updates the offers. Retired offers named in removable are withdrawn,
// unless the node knows of a claim on them. Calls must not overlap.
func (n *Node) Rescan(removable sets.Set[string]) error {
	n.mu.Lock()
	n.ownedInScan, n.reboundInScan = sets.KeySet(n.state.VFs), sets.KeySet(n.state.Rebound)
	earlier := n.inventory
	n.mu.Unlock()

	inventory, err := discovery.Rescan(n.config.Machine, earlier)
	if err != nil {
		return err
	}
	if err := n.adopt(inventory, removable); err != nil {
		return err
	}
	return n.repairSpecs()
}

func (n *Node) adopt(inventory discovery.Inventory, removable sets.Set[string]) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.scans++
	n.inventory = inventory
	published, owned, rebound := n.state.Offers, addresses(n.ownedInScan), addresses(n.reboundInScan)

	wanted, findings := published, []v1alpha2.Finding(nil)
	if n.rules != nil {
		wanted, findings = offer.Build(inventory, published, owned.Has, n.rules, n.config.Features)
		// A GPU on VFIO cannot be asked anything, so it stays as it was.
		for uid := range n.reboundInScan {
			if gpu, known := published[uid]; known {
				wanted[uid] = gpu
			}
		}
		findings = slices.DeleteFunc(findings, func(f v1alpha2.Finding) bool { return rebound.Has(f.PCIAddress) })
		findings = append(findings, slices.DeleteFunc(slices.Clone(n.findings), func(f v1alpha2.Finding) bool { return !rebound.Has(f.PCIAddress) })...)
	}
	n.missing = sets.KeySet(published).Difference(n.reboundInScan)
	for _, gpu := range inventory.GPUs {
		n.missing.Delete(names.UID(gpu.Address, gpu.DeviceID))
	}
	for _, skipped := range inventory.Skipped {
		if !owned.Has(skipped.ParentAddress) && !rebound.Has(skipped.Address) {
			findings = append(findings, skipped.Finding())
		}
	}
	slices.SortStableFunc(findings, func(a, b v1alpha2.Finding) int { return cmp.Compare(a.PCIAddress, b.PCIAddress) })
	n.findings = findings

	next := offer.Merge(published, wanted, removable.Difference(n.claimedOffers()))
	if reflect.DeepEqual(next, published) {
		n.announce()
		return nil
	}
	return n.commit(func(state *checkpoint.State) { state.Offers = next })
}

func addresses(uids sets.Set[string]) sets.Set[string] {
	all := sets.New[string]()
	for uid := range uids {
		all.Insert(names.Address(uid))
	}
	return all
}
