package cdi

import (
	"errors"
	"maps"
	"slices"
	"strings"

	specs "tags.cncf.io/container-device-interface/specs-go"
)

// The kinds of CDI device that Intel's driver hands out.
const (
	intelGPU      = "intel.com/gpu"
	intelFirmware = "intel.com/gpu-mei"
)

// IsInheritable reports whether a CDI ID is one that Intel's driver gives a GPU.
func IsInheritable(id string) bool {
	kind, name, _ := strings.Cut(id, "=")
	return (kind == intelGPU || kind == intelFirmware) && safeName.MatchString(name)
}

// WriteInherited says what the IDs stand for that Intel's driver gave to claims which are ours now.
// The kubelet keeps using them. They name a GPU and not a claim, so all claims share the specs.
func (d *Dir) WriteInherited(devices map[string]Device) error {
	var err error
	for _, kind := range []string{intelGPU, intelFirmware} {
		s := &specs.Spec{Version: specVersion, Kind: kind}
		for _, id := range slices.Sorted(maps.Keys(devices)) {
			if name, found := strings.CutPrefix(id, kind+"="); found && IsInheritable(id) {
				s.Devices = append(s.Devices, specs.Device{Name: name, ContainerEdits: d.edits(partOf(kind, devices[id]))})
			}
		}
		stem := strings.Replace(kind, "/", "-", 1)
		written := d.put(vendor+"-inherited_"+stem+extension, s)
		// A runtime refuses an ID that two specs of one directory have.
		if written == nil && len(s.Devices) > 0 {
			written = d.remove(stem + ".yaml")
		}
		err = errors.Join(err, written)
	}
	return err
}

// partOf keeps the firmware nodes from the GPU's ID, which a tenant may have too.
func partOf(kind string, device Device) Device {
	device.Functions = slices.Clone(device.Functions)
	for i := range device.Functions {
		if kind != intelFirmware {
			device.Functions[i].Firmware = nil
		}
	}
	return device
}
