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
	NodeState v1alpha2.GpuAllocationStateSpec
	// Injected lists the claims that have a CDI spec.
	Injected []string
	// Functions is the machine, by PCI address.
	Functions map[string]discovery.GPU
	BootID    string
}

// Rebuild returns the checkpoint that the traces show.
//
// The GpuAllocationState lags both ways, so hardware counts as ours only where the node bears it out.
func (t Traces) Rebuild() State {
	cp := State{Offers: offer.Recall(t.NodeState.AllocatableDevices)}.Clone()
	for uid, reservation := range t.NodeState.AllocatedClaims {
		if slices.Contains(t.Injected, uid) {
			cp.Claims[uid] = Claim{Namespace: reservation.Namespace, Name: reservation.Name, BootID: t.BootID, Devices: reservation.Gpus, Admin: reservation.AdminAccess}
		}
	}
	for uid, devices := range t.NodeState.PreparedClaims {
		if reservation := t.NodeState.AllocatedClaims[uid]; slices.Contains(t.Injected, uid) || slices.ContainsFunc(devices, t.isBound) {
			cp.Claims[uid] = Claim{Namespace: reservation.Namespace, Name: reservation.Name, BootID: t.BootID, Devices: devices, Admin: reservation.AdminAccess}
		}
	}
	for uid, claim := range cp.Claims {
		for _, device := range claim.Devices {
			t.own(cp, device)
			if device.Mode == v1alpha2.ModeVF {
				index, tenancy := TenancyOf(uid, device)
				cp.VFs[device.ParentUID].Slots[index] = Slot{Tenancy: tenancy, Ready: true}
			} else if device.VFIO {
				rebinding := cp.Rebound[device.UID]
				rebinding.Claim, rebinding.Ready = uid, true
				cp.Rebound[device.UID] = rebinding
			}
		}
	}
	// What was made in advance is ours too, but may not be finished.
	for _, reservation := range t.NodeState.AllocatedClaims {
		for _, device := range reservation.Gpus {
			if t.isBound(device) || t.areOurs(device) {
				t.own(cp, device)
			}
		}
	}
	// So are VFs that linger as one of our offers has them. Nobody can be using those.
	for uid, gpu := range t.NodeState.AllocatableDevices {
		for _, o := range gpu.Offers {
			vf := v1alpha2.AllocatedGpu{Mode: o.Mode, ParentUID: uid, VFCount: o.VFCount}
			if t.areOurs(vf) && !slices.ContainsFunc(t.siblings(vf), func(sibling discovery.GPU) bool { return sibling.Driver != "" }) {
				t.own(cp, vf)
			}
		}
	}
	t.keepUntraced(cp)
	return cp
}

// keepUntraced adds what only the GpuAllocationState knows of: prepared claims, whose containers run on if
// the CDI directory was emptied with no reboot, and GPUs without offers, which may be missing.
func (t Traces) keepUntraced(cp State) {
	for uid, devices := range t.NodeState.PreparedClaims {
		if _, traced := cp.Claims[uid]; !traced && len(devices) > 0 {
			reservation := t.NodeState.AllocatedClaims[uid]
			cp.Claims[uid] = Claim{Namespace: reservation.Namespace, Name: reservation.Name, BootID: t.BootID, Devices: devices}
		}
	}
	for uid, device := range t.NodeState.AllocatableDevices {
		gpu := offer.GPU{UID: uid, MemoryMiB: device.Memory, Millicores: device.Millicores, MaxVFs: int(device.Maxvfs)}
		if len(device.Offers) == 0 && device.ParentUID == "" && gpu.DeviceID.UnmarshalText([]byte(device.Model)) == nil {
			cp.Offers[uid] = gpu
		}
	}
}

// own adds a record for the GPU of a device. How the GPU was found is lost, so it will get the
// kernel's defaults.
func (t Traces) own(cp State, device v1alpha2.AllocatedGpu) {
	if _, known := cp.VFs[device.ParentUID]; !known && device.Mode == v1alpha2.ModeVF {
		cp.VFs[device.ParentUID] = VFs{
			BootID: t.BootID, Count: int(device.VFCount), Slots: map[int]Slot{},
			Restore: sriov.Settings{Autoprobe: true, AutoProvisioning: true},
		}
	}
	if _, known := cp.Rebound[device.UID]; !known && device.Mode != v1alpha2.ModeVF && device.VFIO {
		driverOf := device.ParentUID
		if slices.ContainsFunc(cp.Offers[device.UID].Offers, func(o offer.Offer) bool { return o.VMOnly }) {
			// The admin has bound it, so it stays as it is.
			driverOf = device.UID
		}
		cp.Rebound[device.UID] = Rebinding{BootID: t.BootID, Driver: t.Functions[names.Address(driverOf)].Driver}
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
