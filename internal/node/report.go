package node

import (
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/checkpoint"
	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/offer"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// Rescan reads the machine and updates the offers. Retired offers named in removable are withdrawn,
// unless the node knows of a claim on them. Calls must not overlap.
func (n *Node) Rescan(removable sets.Set[string]) error {
	n.mu.Lock()
	n.ownedInScan = sets.KeySet(n.state.VFs)
	n.mu.Unlock()

	inventory, err := discovery.Scan(n.config.Machine)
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
	owned := sets.New[string]()
	for uid := range n.ownedInScan {
		owned.Insert(names.Address(uid))
	}
	n.scans++
	n.skipped = len(slices.DeleteFunc(inventory.Skipped, func(s discovery.Skipped) bool { return owned.Has(s.ParentAddress) }))

	wanted := offer.Build(inventory, n.state.Offers, owned.Has, n.config.Offers, n.config.Features)
	next := offer.Merge(n.state.Offers, wanted, removable.Difference(n.claimedOffers()))
	if reflect.DeepEqual(next, n.state.Offers) {
		n.announce()
		return nil
	}
	return n.commit(func(state *checkpoint.State) { state.Offers = next })
}

// claimed returns the devices that are reserved or held, by claim. The caller holds the lock.
func (n *Node) claimed() map[string][]v1alpha2.AllocatedGpu {
	devices := map[string][]v1alpha2.AllocatedGpu{}
	for uid, reservation := range n.reservations {
		devices[uid] = reservation.Gpus
	}
	for uid, claim := range n.holders() {
		devices[uid] = claim.Devices
	}
	return devices
}

func (n *Node) claimedOffers() sets.Set[string] {
	offers := sets.New[string]()
	for _, devices := range n.claimed() {
		for _, device := range devices {
			offers.Insert(device.Offer)
		}
	}
	return offers
}

// Report is the node as the cluster should see it. Its parts must not be changed.
type Report struct {
	Offers offer.Set
	// Allocatable also lists the VFs of prepared claims.
	Allocatable map[string]v1alpha2.AllocatableGpu
	Prepared    map[string]v1alpha2.PreparedClaim
	Usage       map[string]offer.Usage
	// Unclaimed names the retired offers on which the node knows of no claim.
	Unclaimed sets.Set[string]
	// Skipped counts the Intel GPUs that cannot be used.
	Skipped int
	// Outdated is closed at the next change.
	Outdated <-chan struct{}
}

// Report returns the node's present state.
func (n *Node) Report() Report {
	n.mu.Lock()
	defer n.mu.Unlock()
	r := Report{
		Offers: n.state.Offers, Allocatable: n.state.Offers.Allocatable(),
		Prepared: map[string]v1alpha2.PreparedClaim{}, Usage: map[string]offer.Usage{},
		Unclaimed: n.state.Offers.Retired().Difference(n.claimedOffers()), Skipped: n.skipped, Outdated: n.changed,
	}
	for uid, claim := range n.state.Claims {
		r.Prepared[uid] = append(v1alpha2.PreparedClaim{}, claim.Devices...)
		for _, vf := range claim.Devices {
			if parent, listed := r.Allocatable[vf.ParentUID]; listed && vf.Mode == v1alpha2.ModeVF && vf.UID != "" {
				r.Allocatable[vf.UID] = v1alpha2.AllocatableGpu{
					UID: vf.UID, Memory: vf.Memory, Millicores: vf.Millicores, Model: parent.Model,
					Type: vf.Type, ParentUID: vf.ParentUID, VFIndex: vf.VFIndex, Ecc: parent.Ecc,
				}
			}
		}
	}
	for _, devices := range n.claimed() {
		for _, device := range devices {
			used := r.Usage[ledger.GPUOf(device)]
			r.Usage[ledger.GPUOf(device)] = offer.Usage{MemoryMiB: used.MemoryMiB + device.Memory, Millicores: used.Millicores + device.Millicores}
		}
	}
	return r
}
