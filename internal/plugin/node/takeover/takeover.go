// Package takeover adopts the claims that Intel's DRA driver has prepared on a node. It does no I/O.
package takeover

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/pci"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/cdi"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
)

// Adopt adds a claim to a checkpoint, with the offers that it names. functions is the machine, by PCI
// address. A GPU that is on VFIO is taken to be there for the claim, and goes back after it.
func Adopt(cp *checkpoint.State, uid string, devices []Device, functions map[string]discovery.GPU, bootID string) {
	claim := checkpoint.Claim{Namespace: cp.Claims[uid].Namespace, Name: cp.Claims[uid].Name, BootID: bootID}
	var heldIDs, adminIDs [][]string
	for _, device := range devices {
		found := functions[device.Address]
		parent := functions[found.ParentAddress]
		found.Address, found.DeviceID = device.Address, device.ID
		found.ParentDeviceID = cmp.Or(parent.DeviceID, device.ID)
		gpuUID := cp.Offers.AddWhole(found)
		if device.Admin {
			claim.Admin, adminIDs = append(claim.Admin, device.Name), append(adminIDs, device.CDIIDs)
			continue
		}
		gpu := cp.Offers.Allocatable()[gpuUID]
		held := api.AllocatedFromAllocatable(&gpu, &api.GpuClaimParametersSpec{}, false)
		held.Mode, held.Offer, held.Request, held.VFIndex = v1alpha2.ModeWhole, device.Name, device.Request, gpu.VFIndex
		held.VFIO = pci.IsVFIO(found.Driver)
		if held.VFIO {
			// A VF has its parent's driver. For any other, the kernel will choose.
			cp.Rebound[gpuUID] = checkpoint.Rebinding{BootID: bootID, Claim: uid, Ready: true, Driver: parent.Driver}
		}
		claim.Devices, heldIDs = append(claim.Devices, held), append(heldIDs, device.CDIIDs)
	}
	claim.InheritedIDs = slices.Concat(heldIDs, adminIDs)
	cp.Claims[uid] = claim
}

// Describes reports whether devices are those that a claim holds.
func Describes(devices []Device, claim checkpoint.Claim) bool {
	held := slices.DeleteFunc(slices.Clone(devices), func(device Device) bool { return device.Admin })
	return slices.EqualFunc(held, claim.Devices, func(device Device, gpu v1alpha2.AllocatedGpu) bool {
		return device.Name == gpu.Offer && device.Request == gpu.Request && !gpu.VFIO
	})
}

const apiVersion = "checkpoint.gpu.intel.com/v1"

var deviceName = regexp.MustCompile(`^([0-9a-f]{4,8})-([0-9a-f]{2})-([0-9a-f]{2})-([0-7])-(0x[0-9a-f]{4})$`)

// Device is one allocation result that Intel's driver has prepared.
type Device struct {
	Name, Request string
	Address       string
	ID            discovery.DeviceID
	Admin         bool
	CDIIDs        []string
}

// stored is a device as the kubelet plugin library describes it.
type stored struct {
	Requests     []string
	DeviceName   string
	CDIDeviceIDs []string
}

type entry struct {
	AdminAccess         bool
	KubeletpluginDevice stored
}

// Parse reads preparedClaims.json, and returns the claims by UID. With an error, it still returns
// those that it could read.
func Parse(data []byte) (map[string][]Device, error) {
	entries, err := decode(data)
	if err != nil {
		return nil, err
	}
	claims := map[string][]Device{}
	for _, uid := range slices.Sorted(maps.Keys(entries)) {
		if devices, problem := parseClaim(uid, entries[uid]); problem != nil {
			err = errors.Join(err, fmt.Errorf("claim %.40q: %w", uid, problem))
		} else if len(devices) > 0 {
			claims[uid] = devices
		}
	}
	return claims, err
}

func decode(data []byte) (map[string][]entry, error) {
	var file struct {
		APIVersion     string
		PreparedClaims map[string]struct{ PreparedDevices []entry }
	}
	if err := json.Unmarshal(data, &file); err != nil {
		return nil, err
	}
	entries := map[string][]entry{}
	switch file.APIVersion {
	case apiVersion:
		for uid, claim := range file.PreparedClaims {
			entries[uid] = claim.PreparedDevices
		}
	case "":
		// Its earlier releases wrote no version, and did not note admin access.
		var claims map[string]struct{ Devices []stored }
		if err := json.Unmarshal(data, &claims); err != nil {
			return nil, err
		}
		for uid, claim := range claims {
			for _, device := range claim.Devices {
				entries[uid] = append(entries[uid], entry{KubeletpluginDevice: device})
			}
		}
	default:
		return nil, fmt.Errorf("it has the format %.40q, and this release reads %s", file.APIVersion, apiVersion)
	}
	return entries, nil
}

func parseClaim(uid string, entries []entry) ([]Device, error) {
	if err := cdi.CheckUID(uid); err != nil {
		return nil, err
	}
	if len(entries) > resourceapi.AllocationResultsMaxSize {
		return nil, fmt.Errorf("it has more than %d devices", resourceapi.AllocationResultsMaxSize)
	}
	var devices []Device
	for _, e := range entries {
		s := e.KubeletpluginDevice
		parts := deviceName.FindStringSubmatch(s.DeviceName)
		if parts == nil || len(s.Requests) != 1 {
			return nil, fmt.Errorf("%.40q is not a GPU with one request", s.DeviceName)
		}
		device := Device{
			Name: s.DeviceName, Request: s.Requests[0], Address: parts[1] + ":" + parts[2] + ":" + parts[3] + "." + parts[4], Admin: e.AdminAccess,
			CDIIDs: slices.DeleteFunc(s.CDIDeviceIDs, func(id string) bool { return !cdi.IsInheritable(id) }),
		}
		if err := device.ID.UnmarshalText([]byte(parts[5])); err != nil {
			return nil, err
		}
		devices = append(devices, device)
	}
	return devices, nil
}
