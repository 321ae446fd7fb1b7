// Package checkpoint stores what a node has handed out and what it has done to its GPUs.
package checkpoint

import (
	"maps"

	"github.com/intelgpudra/intel-gpu-dra/internal/offer"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

// State is the content of the checkpoint. Its values are never changed in place, so that a
// [State.Clone] is independent.
type State struct {
	// Claims holds the prepared claims, by UID.
	Claims map[string]Claim `json:"claims"`
	// VFs has an entry, by UID, for each GPU whose VFs are the driver's. It is written before the
	// first change to that GPU, and removed after the last.
	VFs map[string]VFs `json:"vfs"`
	// Rebound does the same for each GPU that is bound to VFIO, whole.
	Rebound map[string]Rebinding `json:"rebound,omitempty"`
	// Offers is what is published.
	Offers offer.Set `json:"offers"`
}

// Claim is a prepared claim.
type Claim struct {
	Namespace string                  `json:"namespace"`
	Name      string                  `json:"name"`
	Devices   []v1alpha2.AllocatedGpu `json:"devices"`
	// Admin names the offers that the claim has with admin access.
	Admin []string `json:"admin,omitempty"`
}

// VFs records the VFs that the driver has made, or is about to make, on one GPU.
type VFs struct {
	// BootID tells these VFs from any that are there after a reboot.
	BootID  string         `json:"bootID"`
	Count   int            `json:"count"`
	Restore sriov.Settings `json:"restore"`
	// Slots is by VF index. A VF without a slot is to be scrubbed.
	Slots map[int]Slot `json:"slots,omitempty"`
}

// Rebinding records that a GPU is bound to VFIO for a claim, or is on its way there or back.
type Rebinding struct {
	BootID string `json:"bootID"`
	// Claim is empty once the GPU is to go back.
	Claim string `json:"claim,omitempty"`
	Ready bool   `json:"ready"`
	// Driver and Override are as they were found.
	Driver   string `json:"driver"`
	Override string `json:"override,omitempty"`
}

// Tenancy is one allocation's use of one VF.
type Tenancy struct {
	Claim      string `json:"claim"`
	ShareID    string `json:"shareID"`
	MemoryMiB  uint64 `json:"memoryMiB"`
	Millicores uint64 `json:"millicores"`
	VFIO       bool   `json:"vfio,omitempty"`
}

// Slot is a VF that is being made ready for a tenancy, or is ready.
type Slot struct {
	Tenancy
	Ready bool `json:"ready"`
}

// TenancyOf returns the index and the tenancy of a claim's VF.
func TenancyOf(claimUID string, vf v1alpha2.AllocatedGpu) (int, Tenancy) {
	return int(vf.VFIndex), Tenancy{Claim: claimUID, ShareID: vf.ShareID, MemoryMiB: vf.Memory, Millicores: vf.Millicores, VFIO: vf.VFIO}
}

// Clone returns a state whose maps are its own, and not nil.
func (s State) Clone() State {
	clone := State{Claims: map[string]Claim{}, VFs: map[string]VFs{}, Rebound: map[string]Rebinding{}, Offers: offer.Set{}}
	maps.Copy(clone.Claims, s.Claims)
	maps.Copy(clone.Rebound, s.Rebound)
	maps.Copy(clone.Offers, s.Offers)
	for uid, vfs := range s.VFs {
		vfs.Slots = maps.Collect(maps.All(vfs.Slots))
		clone.VFs[uid] = vfs
	}
	return clone
}

// FromLedger rebuilds a lost state from the node's GpuAllocationState. injected reports whether a
// claim has a CDI spec, which shows that it was prepared even if the ledger does not say so yet.
func FromLedger(spec v1alpha2.GpuAllocationStateSpec, injected func(claimUID string) bool, bootID string) State {
	state := State{}.Clone()
	for uid, reservation := range spec.AllocatedClaims {
		if injected(uid) {
			state.Claims[uid] = Claim{Namespace: reservation.Namespace, Name: reservation.Name, Devices: reservation.Gpus}
		}
	}
	for uid, devices := range spec.PreparedClaims {
		state.Claims[uid] = Claim{Namespace: spec.AllocatedClaims[uid].Namespace, Name: spec.AllocatedClaims[uid].Name, Devices: devices}
	}
	for uid, claim := range state.Claims {
		for _, device := range claim.Devices {
			if device.Mode != v1alpha2.ModeVF {
				if device.VFIO {
					// Its driver is not known any more; the kernel will choose.
					state.Rebound[device.UID] = Rebinding{BootID: bootID, Claim: uid, Ready: true}
				}
				continue
			}
			if _, known := state.VFs[device.ParentUID]; !known {
				// The GPU's earlier settings are lost too; these are the kernel's defaults.
				state.VFs[device.ParentUID] = VFs{
					BootID: bootID, Count: int(device.VFCount), Slots: map[int]Slot{},
					Restore: sriov.Settings{Autoprobe: true, AutoProvisioning: true},
				}
			}
			index, tenancy := TenancyOf(uid, device)
			state.VFs[device.ParentUID].Slots[index] = Slot{Tenancy: tenancy, Ready: true}
		}
	}
	return state
}
