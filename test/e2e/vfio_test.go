//go:build e2e

package e2e

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/test/e2e/framework"
)

func TestVMGetsAGPUAndGivesItBack(t *testing.T) {
	f, gpus := framework.Parallel(t, framework.Flex)
	gpu := gpus[0]
	vm := f.Pod("vm", f.Claim(framework.From(names.ClassVFIO).On(gpu)))
	vm.Expect(whole(gpu))
	f.Must(framework.Differ("driver", "vfio-pci", f.Simulator().Hardware(gpu)[0].Driver))
	expectAddressInMetadata(f, vm, gpu.Address)

	f.Delete(vm)
	f.Pod("container", f.Claim(framework.Whole(gpu))).Expect(whole(gpu))
	after := f.Simulator().Hardware(gpu)[0]
	f.Must(framework.Differ("driver and override", []string{"i915", ""}, []string{after.Driver, after.Override}))
}

func TestVMAndContainerShareAGPUThroughVFs(t *testing.T) {
	f, gpus := framework.Parallel(t, framework.B60)
	gpu := gpus[0]
	container := f.Pod("container", f.Claim(framework.VF(gpu, 1024)))
	container.Expect(vf(gpu, 1024))
	vm := f.Pod("vm", f.Claim(framework.From(names.ClassVFVFIO).On(gpu).Memory(2048)))
	held := vm.Expect(vf(gpu, 2048)).Devices[0]
	f.Must(framework.Differ("driver", "xe-vfio-pci", f.Simulator().Hardware(gpu)[0].VFs[held.VFIndex].Driver))
	expectAddressInMetadata(f, vm, names.Address(held.UID))

	f.Delete(vm)
	next := f.Pod("next", f.Claim(framework.VF(gpu, 4096))).Expect(vf(gpu, 4096)).Devices[0]
	f.Must(framework.Differ("the next VF", held.UID, next.UID))
	container.Expect(vf(gpu, 1024))
}

// expectAddressInMetadata looks where KubeVirt does.
func expectAddressInMetadata(f *framework.Framework, vm *framework.Pod, address string) {
	metadata, err := vm.Exec("main", "cat /var/run/kubernetes.io/dra-device-attributes/resourceclaims/*/gpu-0/gpu.intel.com-metadata.json")
	f.Must(err)
	if slices.ContainsFunc([]string{"/v1alpha1", "resource.kubernetes.io/pciBusID", address}, func(text string) bool { return !strings.Contains(metadata, text) }) {
		f.Must(errors.New("the metadata lacks the address " + address + ": " + metadata))
	}
}
