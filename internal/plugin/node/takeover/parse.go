package takeover

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/cdi"
)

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
