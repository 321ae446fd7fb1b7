// Package cdi tells the container runtime what a claim's containers get.
package cdi

import (
	"fmt"
	"math"
	"os"
	"path"
	"strconv"
	"strings"

	specs "tags.cncf.io/container-device-interface/specs-go"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/bypath"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const (
	vendor = names.Driver
	class  = "claim"
	// specVersion is the first that lets a device name start with a digit.
	specVersion = "0.5.0"
	envPrefix   = "INTEL_GPU_"
)

// ByPath says what a container finds in /dev/dri/by-path.
type ByPath string

const (
	// Links are symbolic links, as on the host. They need the hook.
	Links ByPath = "links"
	// Nodes are further device nodes under the links' names.
	Nodes ByPath = "nodes"
	// All is the host's directory, with the links of every GPU.
	All ByPath = "all"
	// None leaves the directory out.
	None ByPath = "none"
)

// Node is a character device, by its path below /dev.
type Node struct {
	Path         string
	Major, Minor uint32
}

// Function is a GPU or a VF as a container gets it.
type Function struct {
	Address string
	// Card has no path if the function has no card node.
	Card, Render Node
	// Firmware holds the MEI nodes. They can flash the GPU, and are for admin access only.
	Firmware []Node
	// VFIO holds a VM's nodes, its group first. With them, there are no others.
	VFIO                  []Node
	MemoryMiB, Millicores uint64
	// MemoryFraction is the container's part of the memory that the function reports, if that is known.
	MemoryFraction *float64
}

// Device is what one allocation result brings into a container.
type Device struct {
	Mode      v1alpha2.Mode
	Functions []Function
}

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

// ID returns the CDI ID of a claim's device. It has the claim's UID, so that a runtime's cache
// never mistakes it for another.
func ID(claimUID string, index int) string {
	return vendor + "/" + class + "=" + deviceName(claimUID, index)
}

// IDPrefix is what the IDs of all of a claim's devices start with.
func IDPrefix(claimUID string) string {
	return strings.TrimSuffix(ID(claimUID, 0), "0")
}

func deviceName(claimUID string, index int) string {
	return claimUID + "-" + strconv.Itoa(index)
}

func (d *Dir) edits(device Device) specs.ContainerEdits {
	edits := specs.ContainerEdits{Env: []string{envPrefix + "MODE=" + string(device.Mode)}}
	var links []string
	for _, function := range device.Functions {
		edits.Env = append(edits.Env, function.env()...)
		for _, drm := range []struct {
			kind string
			node Node
		}{{"card", function.Card}, {"render", function.Render}} {
			if drm.node.Path == "" {
				continue
			}
			link := fmt.Sprintf("pci-%s-%s", function.Address, drm.kind)
			links = append(links, link+"="+path.Base(drm.node.Path))
			edits.DeviceNodes = append(edits.DeviceNodes, drm.node.at(path.Join("dev", drm.node.Path), 0o666))
			if d.byPath == Nodes {
				edits.DeviceNodes = append(edits.DeviceNodes, drm.node.at(path.Join(bypath.Dir, link), 0o666))
			}
		}
		for _, node := range function.VFIO {
			edits.DeviceNodes = append(edits.DeviceNodes, node.at(path.Join("dev", node.Path), 0o666))
		}
		for _, node := range function.Firmware {
			edits.DeviceNodes = append(edits.DeviceNodes, node.at(path.Join("dev", node.Path), 0o600))
		}
	}
	if d.byPath == Links && len(links) > 0 {
		edits.Hooks = []*specs.Hook{{HookName: "createContainer", Path: d.hook, Args: append([]string{path.Base(d.hook)}, links...)}}
	}
	if d.byPath == All && len(links) > 0 {
		edits.Mounts = []*specs.Mount{{HostPath: path.Join(d.HostDevfsRoot, "dri/by-path"), ContainerPath: "/" + bypath.Dir, Options: []string{"bind", "ro"}}}
	}
	return edits
}

// at describes the node in full. The runtime makes it anew in the container's own /dev, so a mode
// of 0666 lets any user there open it, whatever the host's groups are, and nobody else.
func (n Node) at(name string, mode os.FileMode) *specs.DeviceNode {
	return &specs.DeviceNode{Path: "/" + name, Type: "c", Major: int64(n.Major), Minor: int64(n.Minor), FileMode: &mode, Permissions: "rw"}
}

// env gives each value twice. The plain names suit a container with one GPU; with more, the last
// device's values win, and the names with the render node or the VFIO group in them tell all.
func (f Function) env() []string {
	var env []string
	variable, node, tag := "RENDER_NODE", f.Render.Path, strings.ToUpper(path.Base(f.Render.Path))
	if len(f.VFIO) > 0 {
		variable, node, tag = "VFIO_GROUP", f.VFIO[0].Path, "VFIO"+path.Base(f.VFIO[0].Path)
	}
	for _, prefix := range []string{envPrefix, envPrefix + tag + "_"} {
		env = append(env,
			prefix+variable+"=/dev/"+node,
			prefix+"PCI_ADDRESS="+f.Address,
			prefix+"MEMORY_MIB="+strconv.FormatUint(f.MemoryMiB, 10),
			prefix+"MILLICORES="+strconv.FormatUint(f.Millicores, 10),
		)
		if f.MemoryFraction != nil {
			// Rounding up would let a workload pass its share.
			env = append(env, prefix+"MEMORY_FRACTION="+strconv.FormatFloat(math.Floor(*f.MemoryFraction*1e6)/1e6, 'f', -1, 64))
		}
	}
	return env
}
