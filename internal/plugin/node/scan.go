package node

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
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
	n.beginScan()
	inventory, err := n.scanner.Scan()
	if err != nil {
		return err
	}
	n.accept(inventory, removable)
	defer n.noteLosses(inventory)
	return n.repairSpecs()
}

func (n *Node) beginScan() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.ownedInScan, n.reboundInScan = sets.KeySet(n.state.VFs), sets.KeySet(n.state.Rebound)
}

// accept takes the result of a scan.
func (n *Node) accept(inventory discovery.Inventory, removable sets.Set[string]) {
	n.mu.Lock()
	defer n.mu.Unlock()
	published, owned, rebound := n.state.Offers, addresses(n.ownedInScan), addresses(n.reboundInScan)
	// A GPU that is on VFIO, or hangs, cannot be asked anything. It stays as it was.
	mute := rebound.Clone()
	var skipped []v1alpha2.Finding
	for _, s := range inventory.Skipped {
		if s.Code == discovery.NoAnswer {
			mute.Insert(s.Address)
		}
		if !owned.Has(s.ParentAddress) && !rebound.Has(s.Address) {
			skipped = append(skipped, s.Finding())
		}
	}

	wanted, findings := published, []v1alpha2.Finding(nil)
	if n.rules != nil {
		features := n.config.Features
		features.NoVFs = features.NoVFs || n.refusal != nil
		wanted, findings = offer.Build(inventory, published, owned.Has, n.rules, features)
		for uid, gpu := range published {
			if mute.Has(names.Address(uid)) {
				wanted[uid] = gpu
			}
		}
		findings = slices.DeleteFunc(findings, func(f v1alpha2.Finding) bool { return rebound.Has(f.PCIAddress) })
		findings = append(findings, slices.DeleteFunc(slices.Clone(n.findings), func(f v1alpha2.Finding) bool { return !rebound.Has(f.PCIAddress) })...)
	}
	n.absence = findAbsence(published, inventory, mute)
	dismissed := n.state.Dismissed
	n.state.Dismissed = n.absence.dismissals(n.state, wanted, inventory, n.rules, n.findings)
	wanted = n.absence.listed(published, wanted, n.state.Dismissed)
	n.findings = slices.Concat(findings, skipped, refusalFindings(inventory.GPUs, n.refusal))
	slices.SortStableFunc(n.findings, func(a, b v1alpha2.Finding) int { return cmp.Compare(a.PCIAddress, b.PCIAddress) })

	// Offers hand nothing out, so they need not wait for the disk. The next scan tries again.
	n.state.Offers = offer.Merge(published, wanted, removable.Difference(offersOf(n.claimed())))
	n.absence.forgetUnlisted(n.state)
	n.allocatable = n.state.Offers.Allocatable()
	n.blank = ledger.NewBook(n.allocatable)
	if n.scans == 0 || n.unsaved || n.diskLags || !reflect.DeepEqual(n.state.Offers, published) || !maps.Equal(n.state.Dismissed, dismissed) {
		_ = n.save(n.state)
	}
	n.scans++
	n.announce()
}

func addresses(uids sets.Set[string]) sets.Set[string] {
	all := sets.New[string]()
	for uid := range uids {
		all.Insert(names.Address(uid))
	}
	return all
}
