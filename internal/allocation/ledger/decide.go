package ledger

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
)

// These keep a GpuAllocationState well below the size that etcd takes. The default limits on shares
// stay far from the first.
const (
	maxDevices     = 800
	maxAdminOffers = 256
)

var (
	// ErrReallocated means that the node has prepared a claim for an earlier allocation. The kubelet
	// would start the claim's next pod on those devices without asking the plugin.
	ErrReallocated = errors.New("the claim was allocated anew while the node still has its earlier devices prepared")
	// ErrNodeNotReady means that the node's plugin is not running.
	ErrNodeNotReady = errors.New("the node's GpuAllocationState is missing or not Ready; is the kubelet plugin running there?")
)

// Decision is the next state of a node's GpuAllocationState.
type Decision struct {
	Reservations map[string]v1alpha2.AllocatedClaim
	// Refused says, by UID, why a claim cannot have its allocation yet.
	Refused map[string]error
	// Stranded holds the GPUs on which something is prepared that is no longer allocated. The
	// scheduler takes them for free.
	Stranded sets.Set[string]

	// devices and adminOffers count what the reservations have.
	devices, adminOffers int
}

// Decide brings a node's reservations in line with the claims that are allocated there, which are
// served in the order given.
//
// A reservation stays until its claim has lost the allocation and the node has unprepared it. Both
// reserved and prepared devices count as held.
func Decide(state *v1alpha2.GpuAllocationState, claims []Claim) Decision {
	d := Decision{Reservations: map[string]v1alpha2.AllocatedClaim{}, Refused: map[string]error{}, Stranded: sets.New[string]()}
	live := make(map[string]Claim, len(claims))
	for _, claim := range claims {
		live[claim.UID] = claim
	}
	book := NewBook(state.Spec.AllocatableDevices)

	// What is prepared is a fact, and replaces whatever was reserved.
	for _, uid := range slices.Sorted(maps.Keys(state.Spec.PreparedClaims)) {
		prepared := state.Spec.PreparedClaims[uid]
		claim, allocated := live[uid]
		if !allocated {
			earlier := state.Spec.AllocatedClaims[uid]
			claim.Namespace, claim.Name = earlier.Namespace, earlier.Name
			for _, offer := range earlier.AdminAccess {
				claim.Admin = append(claim.Admin, Result{Device: offer})
			}
		}
		d.reserve(uid, claim, AsReserved(prepared))
		book.Hold(Label(uid, claim.Namespace, claim.Name), prepared)
		if allocated && claim.Matches(prepared) {
			continue
		}
		if allocated {
			d.Refused[uid] = ErrReallocated
		}
		for _, device := range prepared {
			d.Stranded.Insert(GPUOf(device))
		}
	}

	// Earlier reservations stand, unless something turns out to be prepared in their place.
	var waiting []Claim
	for _, claim := range claims {
		if _, prepared := d.Reservations[claim.UID]; prepared {
			continue
		}
		earlier, reserved := state.Spec.AllocatedClaims[claim.UID]
		if reserved && claim.Matches(earlier.Gpus) && book.Admit(Label(claim.UID, claim.Namespace, claim.Name), earlier.Gpus) == nil {
			d.reserve(claim.UID, claim, earlier.Gpus)
		} else {
			waiting = append(waiting, claim)
		}
	}

	for _, claim := range waiting {
		var devices v1alpha2.AllocatedGpus
		err := d.checkRoom(state, claim)
		if err == nil {
			devices, err = book.Reserve(claim)
		}
		if err != nil {
			d.Refused[claim.UID] = err
		} else {
			d.reserve(claim.UID, claim, devices)
		}
	}
	return d
}

func (d *Decision) checkRoom(state *v1alpha2.GpuAllocationState, claim Claim) error {
	switch {
	case state.Status != api.GpuAllocationStateStatusReady:
		return ErrNodeNotReady
	case len(claim.Held) > 0 && d.devices+len(claim.Held) > maxDevices:
		return fmt.Errorf("the node's claims have %d devices, and the limit is %d", d.devices, maxDevices)
	case len(claim.Admin) > 0 && d.adminOffers+len(claim.Admin) > maxAdminOffers:
		return fmt.Errorf("the node's claims have %d devices with admin access or as monitors, and the limit is %d", d.adminOffers, maxAdminOffers)
	}
	return nil
}

func (d *Decision) reserve(uid string, claim Claim, devices v1alpha2.AllocatedGpus) {
	d.Reservations[uid] = v1alpha2.AllocatedClaim{Gpus: devices, AdminAccess: claim.AdminOffers(), Namespace: claim.Namespace, Name: claim.Name}
	d.devices, d.adminOffers = d.devices+len(devices), d.adminOffers+len(claim.Admin)
}

// Unclaimed returns those of a node's retired offers that no claim names, reserved or not.
func Unclaimed(retired map[string]string, claims []Claim) map[string]string {
	unclaimed := maps.Collect(maps.All(retired))
	for _, claim := range claims {
		for _, result := range claim.Held {
			delete(unclaimed, result.Device)
		}
	}
	return unclaimed
}

// AsReserved returns prepared devices as they were reserved: without the UIDs of VFs made on demand.
func AsReserved(prepared []v1alpha2.AllocatedGpu) v1alpha2.AllocatedGpus {
	reserved := append(v1alpha2.AllocatedGpus{}, prepared...)
	for i := range reserved {
		if reserved[i].Mode == v1alpha2.ModeVF {
			reserved[i].UID = api.NewVFUID
		}
	}
	return reserved
}
