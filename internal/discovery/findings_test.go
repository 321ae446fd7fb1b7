package discovery_test

import (
	"errors"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"
	"testing/synctest"

	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/drm"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
)

// noMemoryWindow leaves the large BAR of VFs without an address.
type noMemoryWindow struct{ sysfs.FS }

func (n noMemoryWindow) Stat(name string) (fs.FileInfo, error) { return fs.Stat(n.FS, name) }

func (n noMemoryWindow) ReadFile(name string) ([]byte, error) {
	data, err := fs.ReadFile(n.FS, name)
	if lines := strings.Split(string(data), "\n"); strings.HasSuffix(name, "/resource") {
		lines[9] = "0x0 0x3ffffffff 0x14220c"
		data = []byte(strings.Join(lines, "\n"))
	}
	return data, err
}

func TestFindingHasItsCauseAndFix(t *testing.T) {
	b60 := sim.GPU{Preset: "arc-pro-b60"}
	for name, test := range map[string]struct {
		gpu                sim.GPU
		machine            sim.Machine
		fault              sim.FaultKind
		change             func(*drm.Machine) error
		reason, cause, fix string
	}{
		"no driver":     {gpu: b60, fault: sim.FaultUnbind, reason: discovery.NoDriver, cause: "no kernel driver", fix: "xe.force_probe=e211"},
		"survivability": {gpu: b60, fault: sim.FaultSurvivability, reason: discovery.Survivability, cause: "firmware failed", fix: "flash"},
		"another driver": {
			gpu: b60, change: func(m *drm.Machine) error { return m.Function(simtest.First).Rebind("pci-stub", "") },
			reason: discovery.OtherDriver, cause: "bound to pci-stub", fix: "driver_override",
		},
		"VFIO from boot": {gpu: sim.GPU{Preset: "arc-a770", Driver: "vfio-pci"}, reason: discovery.BoundToVFIO, cause: "bound to vfio-pci", fix: "classes.vfio.enabled"},
		"an admin-only PF": {
			gpu: sim.GPU{Preset: "arc-pro-b60", Kernel: sim.KernelXe72, AdminOnly: true}, reason: discovery.AdminOnly, cause: "admin-only", fix: "admin_only_pf",
		},
		"Max with its fabric on":          {gpu: sim.GPU{Preset: "max-1550", MaxVFs: new(0)}, reason: discovery.NoSRIOVDriver, cause: "i915 cannot make VFs", fix: "i915.enable_iaf=0"},
		"no room for VFs on the backport": {gpu: sim.GPU{Preset: "flex-170", BIOSWithoutVFSpace: true}, reason: discovery.NoVFSpace, cause: "BIOS", fix: "high MMIO size"},
		"an integrated GPU with neither room nor driver": {
			gpu: sim.GPU{Preset: "igpu", Kernel: sim.KernelI915Upstream, BIOSWithoutVFSpace: true}, reason: discovery.NoSRIOVDriver, cause: "i915 cannot", fix: "in the BIOS",
		},
		"Secure Boot without xe-vfio-pci": {
			gpu: b60, machine: sim.Machine{Lockdown: true, VFIO: new(false)}, reason: discovery.ScrubUnknown, cause: "is scrubbed", fix: "modprobe xe-vfio-pci",
		},
		"dkms on Meteor Lake": {gpu: sim.GPU{Preset: "igpu", DeviceID: 0x7d55}, reason: discovery.UnsafeUnbind, cause: "crash the host", fix: "none is needed"},
		"no device node": {
			gpu: b60, change: func(m *drm.Machine) error { m.Devfs = fstest.MapFS{"null": {}}; return nil },
			reason: discovery.NoDeviceNode, cause: "dri/renderD128", fix: "host's /dev",
		},
		"unknown memory": {
			gpu: sim.GPU{Preset: "flex-170", Kernel: sim.KernelI915Upstream}, change: func(m *drm.Machine) error { m.Querier = noQuery{}; return nil },
			reason: discovery.MemoryUnknown, cause: "no query", fix: "memoryBudgetMiB",
		},
		"a consumer card": {gpu: sim.GPU{Preset: "arc-a770"}, reason: discovery.NoSRIOVHardware, cause: "no SR-IOV capability", fix: "none is needed"},
		"upstream i915": {
			gpu: sim.GPU{Preset: "flex-170", Kernel: sim.KernelI915Upstream}, reason: discovery.NoSRIOVDriver, cause: "i915 cannot make VFs", fix: "backport",
		},
		"old xe without debugfs": {
			gpu: sim.GPU{Preset: "arc-pro-b60", Kernel: sim.KernelXe618, Debugfs: new(false)}, reason: discovery.NoSRIOVDriver, cause: "xe cannot make VFs", fix: "mount debugfs",
		},
		"old xe under lockdown": {
			gpu: sim.GPU{Preset: "arc-pro-b60", Kernel: sim.KernelXe618}, machine: sim.Machine{Lockdown: true},
			reason: discovery.NoSRIOVDriver, cause: "xe cannot make VFs", fix: "lockdown",
		},
		"room for the VFs' registers alone": {
			gpu: b60, change: func(m *drm.Machine) error { m.Sysfs = noMemoryWindow{m.Sysfs}; return nil },
			reason: discovery.NoVFSpace, cause: "BIOS", fix: "high MMIO size",
		},
		"xe that declines": {gpu: sim.GPU{Preset: "arc-pro-b60", MaxVFs: new(0)}, reason: discovery.NoSRIOVDriver, cause: "xe cannot make VFs", fix: "xe.max_vfs"},
		"no room for VFs":  {gpu: sim.GPU{Preset: "arc-pro-b60", BIOSWithoutVFSpace: true}, reason: discovery.NoVFSpace, cause: "BIOS", fix: "high MMIO size"},
		"the console":      {gpu: sim.GPU{Preset: "arc-pro-b60", BootVGA: true}, reason: discovery.DrivesConsole, cause: "console", fix: "primary display"},
		"a shared group":   {gpu: sim.GPU{Preset: "arc-pro-b60", SharedIOMMUGroup: true}, reason: discovery.UnusableGroup, cause: "with 0000:03:0f.0", fix: "ACS"},
		"no IOMMU":         {gpu: b60, machine: sim.Machine{IOMMU: new(false)}, reason: discovery.UnusableGroup, cause: "no IOMMU group", fix: "intel_iommu=on"},
		"no VFIO module":   {gpu: b60, machine: sim.Machine{VFIO: new(false)}, reason: discovery.NoVFIODriver, cause: "not loaded", fix: "modprobe vfio-pci"},
	} {
		simtest.Run(t, name, func(t *testing.T) {
			test.machine.GPUs = []sim.GPU{test.gpu}
			kernel := simtest.BootMachine(t, test.machine)
			machine := kernel.DRM()
			if test.fault != "" {
				assert.NoError(t, kernel.Inject(sim.Fault{Kind: test.fault, Address: simtest.First}))
			}
			if test.change != nil {
				assert.NoError(t, test.change(&machine))
			}
			inventory, err := discovery.Scan(machine)
			assert.NoError(t, err)
			inventory.ExplainVFIO()
			var table, document strings.Builder
			assert.NoError(t, errors.Join(inventory.WriteTable(&table), inventory.WriteJSON(&document)))
			_, explanation, _ := strings.Cut(table.String(), test.cause)
			if _, fix, _ := strings.Cut(explanation, "Cure: "); !strings.Contains(fix, test.fix) || strings.Contains(fix, "realloc") {
				t.Errorf("the table is:\n%s", &table)
			}
			if !strings.Contains(document.String(), `"`+test.reason+`"`) || !strings.Contains(document.String(), test.fix) {
				t.Errorf("the JSON is:\n%s", &document)
			}
		})
	}
}

func TestRescanLetsAGPUSleep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		machine := simtest.Boot(t, sim.GPU{Preset: "arc-pro-b60"})
		scanner := discovery.NewScanner(machine.DRM(), clock.RealClock{})
		_, err := scanner.Scan()
		assert.NoError(t, err)
		assert.NoError(t, machine.Inject(sim.Fault{Kind: sim.FaultSuspended, Address: simtest.First}))
		inventory, err := scanner.Scan()
		assert.NoError(t, err)
		if *inventory.GPUs[0].MemoryMiB != 24480 || machine.Status().Wakeups > 0 {
			t.Errorf("got %+v after %d wake-ups", inventory, machine.Status().Wakeups)
		}
	})
}
