//go:build integration

package integration

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
)

const (
	gpuForVM = "deviceClassName: gpu-vfio.intel.com"
	vfForVM  = "deviceClassName: gpu-vf-vfio.intel.com"
)

func withVFIO(config *plugin.Config) { config.Features.VFIO = true }

// addressForKubeVirt looks a request up by the rules of virt-launcher: one file in the request's
// directory, the v1alpha1 object in it, the request by its plain name, and one device.
func (c *container) addressForKubeVirt(t *testing.T, claimDir, request string) string {
	t.Helper()
	mounts := slices.DeleteFunc(slices.Clone(c.edits.Mounts), func(mount *cdispec.Mount) bool {
		matches, _ := filepath.Match(filepath.Join("/var/run/kubernetes.io/dra-device-attributes", claimDir, request, "*-metadata.json"), mount.ContainerPath)
		return !matches
	})
	assert.NoError(t, differs(1, len(mounts)))
	file, err := os.Open(mounts[0].HostPath)
	assert.NoError(t, err)
	defer func() { _ = file.Close() }()
	var metadata struct {
		APIVersion string
		Requests   []struct {
			Name    string
			Devices []struct {
				Attributes map[string]struct{ String string }
			}
		}
	}
	for stream := json.NewDecoder(file); metadata.APIVersion != "metadata.resource.k8s.io/v1alpha1"; {
		metadata.Requests = nil
		assert.NoError(t, stream.Decode(&metadata))
	}
	assert.NoError(t, errors.Join(differs(request, metadata.Requests[0].Name), differs(1, len(metadata.Requests[0].Devices))))
	return metadata.Requests[0].Devices[0].Attributes["resource.kubernetes.io/pciBusID"].String
}

func TestAVMGetsAWholeGPUAndGivesItBack(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), newNode(t, "arc-pro-b60", withVFIO, brisk)
	p := u.podWithClaim(n, u.addClaim("vm", gpuForVM))
	vm := n.run(t, p.scheduled())
	assert.NoError(t, differs("0000:03:00.0", vm.addressForKubeVirt(t, "resourceclaims/vm", "gpu")))
	assert.NoError(t, differs([]bool{true, true, false}, []bool{vm.has("/dev/vfio/vfio"), vm.has("/dev/vfio/devices/"), vm.has("/dev/dri")}))
	assert.NoError(t, differs("vfio-pci", n.kernel.Status().GPUs[0].Driver))

	n.restartPlugin(t)
	n.awaitTaints(t, arc0)
	vm.end(t)
	p.remove()
	n.awaitIdle(t)
	assert.NoError(t, differs("xe", n.kernel.Status().GPUs[0].Driver))
	assert.NoError(t, differs(int32(0), n.eventCount(t, names.ReasonUnbound)))
}

func TestEachVFOfAVMHasItsOwnAddress(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), newNode(t, "arc-pro-b60", withVFIO)
	beside := n.run(t, u.podWithClaim(n, u.addClaim("container", anyVF+", capacity: {requests: {memory: 1Gi}}")).scheduled())
	// Memory alone compiles to subrequests.
	p := u.podFromTemplate(n, u.addParams("vfs", "{count: 2, type: vf, memory: 2048, className: gpu-vf-vfio.intel.com}").ready())
	vm := n.run(t, p.scheduled())
	assert.NoError(t, differs([]string{"0000:03:00.2", "0000:03:00.3"}, []string{
		vm.addressForKubeVirt(t, "resourceclaimtemplates/gpu", "gpu-0"), vm.addressForKubeVirt(t, "resourceclaimtemplates/gpu", "gpu-1"),
	}))
	assert.NoError(t, differs("xe-vfio-pci", n.kernel.Status().GPUs[0].VFs[1].Driver))
	assert.NoError(t, differs([]bool{true, false}, []bool{beside.has("/dev/dri/render"), beside.has("/dev/vfio")}))

	vm.end(t)
	assert.NoError(t, unless(errors.Is(errorOf(os.Stat(vm.edits.Mounts[0].HostPath)), os.ErrNotExist), "the metadata is left behind"))
}

func TestNoVMGetsAGPUThatItWouldHarm(t *testing.T) {
	t.Parallel()
	u := newTenant(t)
	n := shared.addNode(t, sim.Machine{GPUs: []sim.GPU{{Preset: "arc-pro-b60", BootVGA: true}, {Preset: "arc-pro-b60", SharedIOMMUGroup: true}}}, withVFIO)
	n.awaitEvent(t, corev1.EventTypeNormal, "DrivesConsole", names.Address(arc0))
	n.awaitEvent(t, corev1.EventTypeWarning, "UnusableIOMMUGroup", names.Address(arc1))
	u.podWithClaim(n, u.addClaim("vm", gpuForVM)).pending()
}

func TestAVMGetsAGPUThatWasOnVFIOAtBootAndLeavesItBound(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), shared.addNode(t, sim.Machine{GPUs: []sim.GPU{{Preset: "arc-pro-b60", Driver: "vfio-pci"}}}, withVFIO, brisk)
	for _, class := range []string{names.ClassWhole, names.ClassShared} {
		waiting := u.podWithClaim(n, u.addClaim(uniqueName("container"), "deviceClassName: "+class)).pending()
		defer waiting.pending()
	}
	p := u.podWithClaim(n, u.addClaim("vm", gpuForVM))
	vm := n.run(t, p.scheduled())
	assert.NoError(t, differs("0000:03:00.0", vm.addressForKubeVirt(t, "resourceclaims/vm", "gpu")))
	n.restartPlugin(t)
	vm.end(t)
	p.remove()
	n.awaitIdle(t)
	n.awaitTaints(t, arc0)
	status := n.kernel.Status()
	assert.NoError(t, errors.Join(differs("vfio-pci", status.GPUs[0].Driver), differs(0, status.Writes), differs(int32(0), n.eventCount(t, names.ReasonUnbound))))
}

func TestWithoutAVFIOClassAGPUOnVFIOIsExplained(t *testing.T) {
	t.Parallel()
	n := shared.addNode(t, sim.Machine{GPUs: []sim.GPU{{Preset: "arc-pro-b60", Driver: "vfio-pci"}}})
	n.awaitEvent(t, corev1.EventTypeWarning, "BoundToVFIO", "classes.vfio.enabled=true")
}
