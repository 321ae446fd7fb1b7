package checkpoint

import (
	"slices"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/pci"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

// Traces is what is left to go by once both copies of the checkpoint are lost.
type Traces struct {
	Ledger v1alpha2.GpuAllocationStateSpec
	// Injected lists the claims that have a CDI spec.
	Injected []string
	// Functions is the machine, by PCI address.
	Functions map[string]discovery.GPU
	BootID    string
}

// Rebuild returns the state that the traces show.
//
// The ledger lags both ways, so the node must bear it out. A claim that has left no trace has no
// container: it was unprepared, or the machine was rebooted and the kubelet will ask again if it
// still wants it. To count it as prepared could hold its GPU for ever.
func (t Traces) Rebuild() State {
	state := State{Offers: offer.Recall(t.Ledger.AllocatableDevices)}.Clone()
	for uid, reservation := range t.Ledger.AllocatedClaims {
		if slices.Contains(t.Injected, uid) {
			state.Claims[uid] = Claim{Namespace: reservation.Namespace, Name: reservation.Name, BootID: t.BootID, Devices: reservation.Gpus, Admin: reservation.AdminAccess}
		}
	}
	for uid, devices := range t.Ledger.PreparedClaims {
		if reservation := t.Ledger.AllocatedClaims[uid]; slices.Contains(t.Injected, uid) || slices.ContainsFunc(devices, t.isBound) {
			state.Claims[uid] = Claim{Namespace: reservation.Namespace, Name: reservation.Name, BootID: t.BootID, Devices: devices, Admin: reservation.AdminAccess}
		}
	}
	for uid, claim := range state.Claims {
		for _, device := range claim.Devices {
			t.own(state, device)
			if device.Mode == v1alpha2.ModeVF {
				index, tenancy := TenancyOf(uid, device)
				state.VFs[device.ParentUID].Slots[index] = Slot{Tenancy: tenancy, Ready: true}
			} else if device.VFIO {
				rebinding := state.Rebound[device.UID]
				rebinding.Claim, rebinding.Ready = uid, true
				state.Rebound[device.UID] = rebinding
			}
		}
	}
	// What was made in advance is ours too, but may not be finished.
	for _, reservation := range t.Ledger.AllocatedClaims {
		for _, device := range reservation.Gpus {
			if t.isBound(device) || t.areOurs(device) {
				t.own(state, device)
			}
		}
	}
	// So are VFs that linger as one of our offers has them. Nobody can be using those.
	for uid, gpu := range t.Ledger.AllocatableDevices {
		for _, o := range gpu.Offers {
			vf := v1alpha2.AllocatedGpu{Mode: o.Mode, ParentUID: uid, VFCount: o.VFCount}
			if t.areOurs(vf) && !slices.ContainsFunc(t.siblings(vf), func(sibling discovery.GPU) bool { return sibling.Driver != "" }) {
				t.own(state, vf)
			}
		}
	}
	return state
}

// own adds a record for the GPU of a device. How the GPU was found is lost, so it will get the
// kernel's defaults.
func (t Traces) own(state State, device v1alpha2.AllocatedGpu) {
	if _, known := state.VFs[device.ParentUID]; !known && device.Mode == v1alpha2.ModeVF {
		state.VFs[device.ParentUID] = VFs{
			BootID: t.BootID, Count: int(device.VFCount), Slots: map[int]Slot{},
			Restore: sriov.Settings{Autoprobe: true, AutoProvisioning: true},
		}
	}
	if _, known := state.Rebound[device.UID]; !known && device.Mode != v1alpha2.ModeVF && device.VFIO {
		driverOf := device.ParentUID
		if slices.ContainsFunc(state.Offers[device.UID].Offers, func(o offer.Offer) bool { return o.VMOnly }) {
			// The admin has bound it, so it stays as it is.
			driverOf = device.UID
		}
		state.Rebound[device.UID] = Rebinding{BootID: t.BootID, Driver: t.Functions[names.Address(driverOf)].Driver}
	}
}

// isBound reports whether the hardware is as we would have made it for a device.
func (t Traces) isBound(device v1alpha2.AllocatedGpu) bool {
	if device.Mode != v1alpha2.ModeVF {
		return device.VFIO && pci.IsVFIO(t.Functions[names.Address(device.UID)].Driver)
	}
	return t.areOurs(device) && slices.ContainsFunc(t.siblings(device), func(vf discovery.GPU) bool {
		return vf.VFIndex == int(device.VFIndex) && vf.Driver != ""
	})
}

// areOurs reports whether the VFs of a device's parent are as we would have enabled them for it.
func (t Traces) areOurs(device v1alpha2.AllocatedGpu) bool {
	return device.Mode == v1alpha2.ModeVF && len(t.siblings(device)) == int(device.VFCount) && !t.Functions[names.Address(device.ParentUID)].Autoprobe
}

func (t Traces) siblings(device v1alpha2.AllocatedGpu) (vfs []discovery.GPU) {
	for _, function := range t.Functions {
		if function.ParentAddress == names.Address(device.ParentUID) {
			vfs = append(vfs, function)
		}
	}
	return vfs
}
