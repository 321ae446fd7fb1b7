//go:build kernel

package kernel

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/pci"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
)

// The devices that hack/test-kernel.sh gives the guest.
const (
	guestPF      = "0000:01:00.0"
	guestBridged = "0000:02:01.0"
	guestDisplay = "0000:00:02.0"
)

// TestMain keeps these tests, which unbind a disk controller, off any machine but the guest.
func TestMain(m *testing.M) {
	commandLine, _ := os.ReadFile("/proc/cmdline")
	if !slices.Contains(strings.Fields(string(commandLine)), "intel_gpu_dra.guest") {
		fmt.Fprintln(os.Stderr, "With the kernel tag, these tests run only in the guest: use make test-kernel.")
		os.Exit(1)
	}
	machines["linux"] = guest
	m.Run()
}

func guest(t *testing.T) machine {
	t.Helper()
	tree, err := sysfs.Open("/sys")
	assert.NoError(t, err)
	bus := pci.Bus{Sysfs: tree, Devfs: os.DirFS("/dev")}
	m := machine{
		// nvme fails to probe a VF that has been given no queues.
		Bus: bus, pf: bus.Function(guestPF), native: "nvme", vfDriver: "pci-stub", vfBAR: 0,
		holds:        map[string]hold{"group": holdGroup, "device": holdDevice},
		sharingGroup: func(*testing.T) pci.Function { return bus.Function(guestBridged) },
	}
	assert.NoError(t, m.pf.Rebind(m.native, ""))
	assert.NoError(t, m.pf.SetNumVFs(0))
	assert.NoError(t, m.pf.SetAutoprobe(false))
	return m
}
