// Package takeover adopts the claims that Intel's DRA driver has prepared on a node. It does no I/O.
package takeover

import (
	"cmp"
	"slices"

	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/pci"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
)

// Adopt adds a claim to a state, with the offers that it names. functions is the machine, by PCI
// address. A GPU that is on VFIO is taken to be there for the claim, and goes back after it.
func Adopt(state *checkpoint.State, uid string, devices []Device, functions map[string]discovery.GPU, bootID string) {
	claim := checkpoint.Claim{Namespace: state.Claims[uid].Namespace, Name: state.Claims[uid].Name, BootID: bootID}
	var heldIDs, adminIDs [][]string
	for _, device := range devices {
		found := functions[device.Address]
		parent := functions[found.ParentAddress]
		found.Address, found.DeviceID = device.Address, device.ID
		found.ParentDeviceID = cmp.Or(parent.DeviceID, device.ID)
		gpuUID := state.Offers.AddWhole(found)
		if device.Admin {
			claim.Admin, adminIDs = append(claim.Admin, device.Name), append(adminIDs, device.CDIIDs)
			continue
		}
		gpu := state.Offers.Allocatable()[gpuUID]
		held := api.AllocatedFromAllocatable(&gpu, &api.GpuClaimParametersSpec{}, false)
		held.Mode, held.Offer, held.Request, held.VFIndex = v1alpha2.ModeWhole, device.Name, device.Request, gpu.VFIndex
		if held.VFIO = pci.IsVFIO(found.Driver); held.VFIO {
			// A VF has its parent's driver. For any other, the kernel will choose.
			state.Rebound[gpuUID] = checkpoint.Rebinding{BootID: bootID, Claim: uid, Ready: true, Driver: parent.Driver}
		}
		claim.Devices, heldIDs = append(claim.Devices, held), append(heldIDs, device.CDIIDs)
	}
	claim.InheritedIDs = slices.Concat(heldIDs, adminIDs)
	state.Claims[uid] = claim
}

// Describes reports whether devices are those that a claim holds.
func Describes(devices []Device, claim checkpoint.Claim) bool {
	held := slices.DeleteFunc(slices.Clone(devices), func(device Device) bool { return device.Admin })
	return slices.EqualFunc(held, claim.Devices, func(device Device, gpu v1alpha2.AllocatedGpu) bool {
		return device.Name == gpu.Offer && device.Request == gpu.Request && !gpu.VFIO
	})
}
