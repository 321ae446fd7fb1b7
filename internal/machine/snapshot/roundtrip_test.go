package snapshot_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/snapshot"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
)

// roundTrip serves a snapshot of the original, and checks that the driver cannot tell them apart.
func roundTrip(original rig) rig {
	t, taken := original.t, original.take()
	served := boot(t, marshal(t, taken))
	equal(t, "inventory", served.scan(), original.scan())
	equal(t, "differences", snapshot.Differences(taken, served.take()), nil)
	equal(t, "violations", served.Violations(), nil)
	equal(t, "leftovers", served.Leftovers(), nil)
	return served
}

func TestEveryPresetAndKernel(t *testing.T) {
	for _, preset := range sim.Presets() {
		for _, kernel := range preset.Kernels {
			t.Run(preset.Name+" "+kernel, func(t *testing.T) {
				original := boot(t, fmt.Sprintf("gpus: [{preset: %s, kernel: %s}]", preset.Name, kernel))
				served := roundTrip(original)
				equal(t, "guesses", served.machine.Guesses(), nil)
				if gpu := original.scan().GPUs[0]; gpu.MaxVFs > 0 {
					original.write(gpu.Address, "sriov_numvfs", "3")
					served.write(gpu.Address, "sriov_numvfs", "3")
					equal(t, "inventory with new VFs", served.scan(), original.scan())
					roundTrip(original)
				}
			})
		}
	}
}

func TestOddStates(t *testing.T) {
	const withVFs = "gpus: [{preset: arc-pro-b60, existingVFs: 3}]"
	fault := func(kind sim.FaultKind) func(rig) { return func(r rig) { r.inject(kind, pf) } }
	for name, c := range map[string]struct {
		machine string
		change  func(rig)
	}{
		"no GPUs":       {machine: "gpus: []"},
		"no VF space":   {machine: "gpus: [{preset: arc-pro-b60, biosWithoutVFSpace: true}]"},
		"no debugfs":    {machine: "gpus: [{preset: arc-pro-b60, kernel: xe-6.18, debugfs: false}]"},
		"no PF mode":    {machine: "gpus: [{preset: arc-pro-b60, maxVFs: 0}, {preset: flex-170, maxVFs: 0}]"},
		"lockdown":      {machine: "lockdown: true\n" + b60},
		"admin-only":    {machine: "gpus: [{preset: arc-pro-b60, kernel: xe-7.2, adminOnly: true}]"},
		"VFs on VFIO":   {machine: "gpus: [{preset: arc-pro-b60, existingVFs: 2, driver: vfio-pci}]"},
		"no IOMMU":      {machine: "iommu: false\nvfio: false\n" + b60},
		"shared groups": {machine: "gpus: [{preset: flex-170, sharedIOMMUGroup: true, existingVFs: 2}]"},
		"overrides":     {machine: "gpus: [{preset: flex-170, address: '0001:4d:00.0', memoryMiB: 9000, maxVFs: 5, numaNode: 3}, {preset: igpu, numaNode: -1}]"},
		"high minors":   {machine: "gpus: [{preset: flex-140, count: 2, existingVFs: 31}]"},
		"shifted":       {withVFs, func(r rig) { r.Reboot(); r.Reboot() }},
		"unbound":       {b60, fault(sim.FaultUnbind)},
		"survivability": {b60, fault(sim.FaultSurvivability)},
		"wedged xe":     {withVFs, fault(sim.FaultWedged)},
		"wedged i915":   {"gpus: [{preset: arc-a770}]", fault(sim.FaultWedged)},
		"suspended":     {b60, fault(sim.FaultSuspended)},
		"unhealthy":     {b60, func(r rig) { r.inject(sim.FaultAER, pf); r.inject(sim.FaultGPUHealth, pf); r.inject(sim.FaultHeat, pf) }},
		"on vfio-pci":   {"gpus: [{preset: arc-a770, bootVGA: true}]", func(r rig) { r.rebind(pf, "vfio-pci") }},
		"on pci-stub":   {b60, func(r rig) { r.rebind(pf, "pci-stub") }},
		"mixed VFs": {withVFs, func(r rig) {
			r.inject(sim.FaultUnbind, vf1)
			r.inject(sim.FaultUnbind, vf2)
			r.write(pf, "sriov_admin/vf2/profile/vram_quota", fmt.Sprint(1<<30))
			r.write(pf, "sriov_admin/vf1/profile/vram_quota", fmt.Sprint(18<<30))
			r.write(pf, "sriov_drivers_autoprobe", "0")
			r.rebind(vf2, "xe-vfio-pci")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			original := boot(t, c.machine)
			if c.change != nil {
				c.change(original)
			}
			served := roundTrip(original)
			served.Reboot()
			equal(t, "inventory after a reboot", served.scan(), original.scan())
		})
	}
}

func TestUnknownModelsGetTheClosestPreset(t *testing.T) {
	for gpu, want := range map[string]string{
		"preset: arc-pro-b60, deviceID: 0xe212, memoryMiB: 16304": "arc-pro-b60",
		"preset: arc-a770, deviceID: 0x56a5, memoryMiB: 6088":     "arc-a770",
		"preset: flex-170, deviceID: 0x0bda, memoryMiB: 49152":    "max-1550",
		"preset: flex-170, deviceID: 0xfff0":                      "flex-170",
		"preset: max-1550, deviceID: 0xfff0, kernel: xe-7.1":      "arc-pro-b60",
		"preset: igpu, deviceID: 0xfff0":                          "igpu",
	} {
		served := roundTrip(boot(t, "gpus: [{"+gpu+"}]"))
		if got := served.machine.Guesses(); len(got) != 1 || !strings.HasSuffix(got[0], "behaves as "+want) {
			t.Errorf("%s: the guesses are %q, want only %s", gpu, got, want)
		}
	}
}

func TestLayoutsThatNoPresetHas(t *testing.T) {
	taken := boot(t, b60).take()
	f := taken.Functions[pf]
	f.PCIeRoot = "pci0000:4a"
	f.Sysfs.Put("sriov_offset", 0o444, "256")
	f.Sysfs.Put("sriov_stride", 0o444, "2")
	f.Sysfs.Put("driver_override", 0o400, "")
	delete(taken.Functions, pf)
	delete(taken.Dev, "dri/renderD128")
	taken.Functions["0000:00:10.0"] = f

	served := boot(t, marshal(t, taken))
	var differences []string
	for _, line := range snapshot.Differences(taken, served.take()) {
		differences = append(differences, strings.TrimPrefix(line, "0000:00:10.0 "))
	}
	equal(t, "differences", differences, []string{"driver_override was -r--------, and is -rw-r--r--"})
	served.write("0000:00:10.0", "sriov_numvfs", "2")
	gpus := served.scan().GPUs
	equal(t, "addresses", []string{gpus[0].PCIeRoot, gpus[1].Address, gpus[2].Address}, []string{"pci0000:4a", "0000:01:10.0", "0000:01:10.2"})
}
