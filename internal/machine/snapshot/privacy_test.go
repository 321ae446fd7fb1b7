package snapshot_test

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/drm"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/snapshot"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
)

func TestNothingIdentifiesTheMachine(t *testing.T) {
	const secret = "5ec2e7"
	// Hyper-V has a UUID in the path of each device.
	const device = "devices/VMBUS:01/" + secret + "/pci0000:03/" + pf
	root := filepath.Join(t.TempDir(), secret)
	files := map[string]string{
		device + "/vendor": "0x8086", device + "/device": "0xe211", device + "/class": "0x030000",
		"class/dmi/id/product_serial": secret, "fs/cgroup/dmem.capacity": "drm/" + secret + "/vram0 1",
		"kernel/debug/dri/" + pf + "/name": secret, "dri/by-id/" + secret: "",
	}
	for _, name := range []string{
		"serial_number", "vpd", "config", "rom", "uevent", "label", "net/eth0/address", "hwmon/hwmon0/serial",
		"drm/card0/device_uuid", "drm/card0/card0-DP-1/edid", "drm/renderD128/dev", "sriov_numvfs", "driver_override",
	} {
		files[path.Join(device, name)] = secret
	}
	for name, content := range files {
		assert.NoError(t, os.MkdirAll(filepath.Join(root, path.Dir(name)), 0o755))
		assert.NoError(t, os.WriteFile(filepath.Join(root, name), []byte(content+"\n"), 0o644))
	}
	assert.NoError(t, os.MkdirAll(filepath.Join(root, sysfs.PCIDevices), 0o755))
	assert.NoError(t, os.Symlink("../../../"+device, filepath.Join(root, sysfs.Device(pf))))
	assert.NoError(t, os.Symlink("/"+secret+"/xe", filepath.Join(root, device, "driver")))

	machine, err := drm.Open(root, root)
	assert.NoError(t, err)
	taken, err := snapshot.Take(machine)
	assert.NoError(t, err)
	text := marshal(t, taken)
	if strings.Contains(text, secret) || !strings.Contains(text, "0xe211") {
		t.Errorf("want the GPU without %s, got:\n%s", secret, text)
	}
	equal(t, "PCIe root", boot(t, text).scan().GPUs[0].PCIeRoot, "")
}

// spy notes the base name of each file that is read.
type spy struct {
	sim.Sysfs
	read *[]string
}

func (s spy) ReadFile(name string) ([]byte, error) {
	*s.read = append(*s.read, path.Base(name))
	return s.Sysfs.ReadFile(name)
}

func (s spy) Open(name string) (fs.File, error) {
	*s.read = append(*s.read, path.Base(name))
	return s.Sysfs.Open(name)
}

func TestNoFileBlocksOrWakesTheGPU(t *testing.T) {
	r := boot(t, "gpus: [{preset: arc-pro-b60, existingVFs: 2}]")
	r.inject(sim.FaultGPUHealth, pf)
	r.inject(sim.FaultSuspended, pf)
	var read []string
	machine := r.drm()
	machine.Sysfs = spy{r.Sysfs(), &read}
	_, err := snapshot.Take(machine)
	assert.NoError(t, err)
	for _, name := range []string{"sriov_numvfs", "driver_override", "reset", "temp2_input", "temp2_crit", "gpu_health", "vram_quota"} {
		equal(t, name+" was read", slices.Contains(read, name), false)
	}
	equal(t, "vendor was read", slices.Contains(read, "vendor"), true)
	equal(t, "writes", r.Writes(), 0)
}
