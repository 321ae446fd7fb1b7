//go:build e2e

package framework

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// viewScript prints a line for each GPU file and variable of a container. It opens each node, as the
// container's user. Variables are limited to those that checkView knows.
const viewScript = `
for file in $(find /dev/dri /dev/vfio /dev/iommu ! -type d 2>/dev/null); do
  if [ -L $file ]; then echo "link $file $(readlink $file)"
  elif [ -c $file ] && (: 4<>$file); then echo "node $file"
  else echo "unusable $file"; fi
done
[ "$INTEL_GPU_MODE" = monitor ] || find /dev -name 'mei*'
env | grep -E '^INTEL_GPU_(MODE|([A-Z]+[0-9]+_)?(RENDER_NODE|VFIO_GROUP|PCI_ADDRESS|MEMORY_MIB|MILLICORES))='`

// function is a GPU or a VF that a container should have.
type function struct {
	discovery.GPU
	mode                  v1alpha2.Mode
	memoryMiB, millicores uint64
	// vfio holds, for a VM, the paths of the group and of the iommufd device.
	vfio []string
}

// locate asks "kubelet-plugin discover" for the nodes of some devices.
func (c *Cluster) locate(devices []v1alpha2.AllocatedGpu) ([]function, error) {
	inventory, err := c.discover()
	if err != nil {
		return nil, err
	}
	var functions []function
	for _, device := range devices {
		if device.VFIO {
			found, err := c.locateVFIO(device)
			if functions = append(functions, found); err != nil {
				return nil, err
			}
			continue
		}
		i := slices.IndexFunc(inventory.GPUs, func(gpu discovery.GPU) bool {
			return names.UID(gpu.Address, gpu.DeviceID) == device.UID && (device.Mode != v1alpha2.ModeVF || gpu.ParentAddress == names.Address(device.ParentUID))
		})
		if i < 0 {
			return nil, fmt.Errorf("discovery does not find %+v in %+v", device, inventory)
		}
		functions = append(functions, function{inventory.GPUs[i], device.Mode, device.Memory, device.Millicores, nil})
	}
	return functions, nil
}

// locateVFIO asks the simulator, since discovery skips what is on VFIO.
func (c *Cluster) locateVFIO(device v1alpha2.AllocatedGpu) (function, error) {
	found := function{GPU: discovery.GPU{Address: names.Address(device.UID)}, mode: device.Mode, memoryMiB: device.Memory, millicores: device.Millicores}
	status, err := c.simulatorStatus()
	nodes := map[string][]string{}
	for _, gpu := range status.GPUs {
		nodes[gpu.Address] = gpu.Nodes
		for _, vf := range gpu.VFs {
			nodes[vf.Address] = vf.Nodes
		}
	}
	for _, node := range nodes[found.Address] {
		found.vfio = append(found.vfio, "/dev/"+node)
	}
	return found, errors.Join(err, Differ("number of VFIO nodes", 2, len(found.vfio)))
}

// checkView compares the output of viewScript with what some functions should bring.
func checkView(container, output string, functions []function) error {
	got, want := sets.New(strings.Split(strings.TrimSpace(output), "\n")...), sets.New[string]()
	// The plain variables describe one of the functions, and the same one.
	plain := functions[0]
	for _, f := range functions {
		if got.Has("INTEL_GPU_PCI_ADDRESS=" + f.Address) {
			plain = f
		}
		tag := strings.ToUpper(f.Render)
		if f.vfio != nil {
			tag = "VFIO" + path.Base(f.vfio[0])
			want.Insert("node "+f.vfio[0], "node "+f.vfio[1], "node /dev/vfio/vfio", "node /dev/iommu")
		}
		want.Insert(f.variables("INTEL_GPU_" + tag + "_")...)
		for kind, node := range map[string]string{"card": f.Card, "render": f.Render} {
			if node != "" {
				want.Insert("node /dev/dri/"+node, fmt.Sprintf("link /dev/dri/by-path/pci-%s-%s ../%s", f.Address, kind, node))
			}
		}
	}
	want.Insert(plain.variables("INTEL_GPU_")...).Insert("INTEL_GPU_MODE=" + string(plain.mode))
	return Differ("what "+container+" sees", sets.List(want), sets.List(got))
}

func (f function) variables(prefix string) []string {
	node := "RENDER_NODE=/dev/dri/" + f.Render
	if f.vfio != nil {
		node = "VFIO_GROUP=" + f.vfio[0]
	}
	return []string{
		prefix + node,
		prefix + "PCI_ADDRESS=" + f.Address,
		fmt.Sprint(prefix, "MEMORY_MIB=", f.memoryMiB),
		fmt.Sprint(prefix, "MILLICORES=", f.millicores),
	}
}
