package cdi

import (
	"encoding/json"
	"os"
	"path"
	"path/filepath"
	"strings"

	specs "tags.cncf.io/container-device-interface/specs-go"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// HeldNodes returns the PCI address behind each DRM node that a spec of these devices gives a tenant.
func HeldNodes(devices []Device) map[string]string {
	nodes := map[string]string{}
	for _, device := range devices {
		for _, function := range device.Functions {
			for _, node := range []Node{function.Card, function.Render} {
				if node.Path != "" && device.Mode != v1alpha2.ModeMonitor {
					nodes[path.Base(node.Path)] = function.Address
				}
			}
		}
	}
	return nodes
}

// HeldNodes returns the same for the spec that a claim has. A spec that cannot be read gives none.
func (d *Dir) HeldNodes(claimUID string) map[string]string {
	var s specs.Spec
	if data, err := os.ReadFile(filepath.Join(d.path, filePrefix+claimUID+extension)); err != nil || json.Unmarshal(data, &s) != nil {
		return nil
	}
	nodes := map[string]string{}
	for _, device := range s.Devices {
		addHeld(nodes, device.ContainerEdits)
	}
	return nodes
}

// addHeld relies on a tenant's device having one function.
func addHeld(nodes map[string]string, edits specs.ContainerEdits) {
	env := map[string]string{}
	for _, variable := range edits.Env {
		name, value, _ := strings.Cut(variable, "=")
		env[name] = value
	}
	if env[envPrefix+"MODE"] == string(v1alpha2.ModeMonitor) {
		return
	}
	for _, node := range edits.DeviceNodes {
		if name, isDRM := strings.CutPrefix(node.Path, "/dev/dri/"); isDRM && !strings.Contains(name, "/") {
			nodes[name] = env[envPrefix+"PCI_ADDRESS"]
		}
	}
}
