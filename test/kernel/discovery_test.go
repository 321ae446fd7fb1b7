//go:build kernel

package kernel

import (
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/drm"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
)

// The guest has another vendor's PF and VFs, an Intel chipset, and another vendor's display where
// an integrated GPU would be.
func TestScanIgnoresOtherDevices(t *testing.T) {
	m := guest(t)
	m.enable(t, 2)
	class, err := sysfs.ReadString(m.Sysfs, sysfs.Device(guestDisplay, "class"))
	assert.NoError(t, err)
	assert.NoError(t, same("the display's class", class, "0x030000"))

	host, err := drm.Open("/sys", "/dev")
	assert.NoError(t, err)
	inventory, err := discovery.Scan(host)
	assert.NoError(t, err)
	if len(inventory.GPUs)+len(inventory.Skipped) > 0 {
		t.Errorf("got %+v, want nothing", inventory)
	}
}
