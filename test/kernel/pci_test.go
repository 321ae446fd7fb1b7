package kernel

import (
	"io/fs"
	"slices"
	"syscall"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/pci"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
)

func wantBinding(t *testing.T, f pci.Function, wantDriver, wantOverride string) {
	t.Helper()
	driver, err := f.Driver()
	assert.NoError(t, err)
	override, err := f.Override()
	assert.NoError(t, err)
	if driver != wantDriver || override != wantOverride {
		t.Fatalf("%s has driver %q and override %q, want %q and %q", f.Address, driver, override, wantDriver, wantOverride)
	}
}

func wantVFs(t *testing.T, pf pci.Function, want int) {
	t.Helper()
	if got := pf.NumVFs(); got != want {
		t.Fatalf("%s has %d VFs, want %d", pf.Address, got, want)
	}
}

func TestEnableAndDisableVFs(t *testing.T) {
	onEachMachine(t, func(t *testing.T, m machine) {
		wantResult(t, "SetNumVFs(8)", syscall.ERANGE, func() error { return m.pf.SetNumVFs(8) })
		vf := m.enable(t, 3)
		wantVFs(t, m.pf, 3)
		assert.NoError(t, same("the third VF", vf.Address, m.pf.Address[:len("0000:00:00.")]+"3"))
		wantBinding(t, vf, "", "")
		assert.NoError(t, vf.Reset())
		wantResult(t, "VF(3)", fs.ErrNotExist, func() error { _, err := m.pf.VF(3); return err })
		wantResult(t, "SetNumVFs(2)", syscall.EBUSY, func() error { return m.pf.SetNumVFs(2) })
		assert.NoError(t, m.pf.SetNumVFs(0))
		wantVFs(t, m.pf, 0)
		wantResult(t, "Reset of a removed VF", fs.ErrNotExist, vf.Reset)
	})
}

func TestRebind(t *testing.T) {
	onEachMachine(t, func(t *testing.T, m machine) {
		thereAndBack := func(f pci.Function, driver, override string) {
			for range 2 {
				assert.NoError(t, f.Rebind(pci.VFIO, pci.VFIO))
				wantBinding(t, f, pci.VFIO, pci.VFIO)
			}
			assert.NoError(t, f.Rebind(driver, override))
			wantBinding(t, f, driver, override)
		}
		thereAndBack(m.pf, m.native, "")
		vf := m.enable(t, 1)
		thereAndBack(vf, m.vfDriver, m.vfDriver)

		if !m.HasDriver(pci.VFIO) || m.HasDriver("missing") {
			t.Error("HasDriver does not tell a loaded driver from a missing one")
		}
		wantResult(t, "Rebind to a missing driver", fs.ErrNotExist, func() error { return vf.Rebind("missing", "") })
		thereAndBack(vf, m.vfDriver, "")
	})
}

func TestCheckGroup(t *testing.T) {
	onEachMachine(t, func(t *testing.T, m machine) {
		assert.NoError(t, m.enable(t, 2).CheckGroup())
		wantResult(t, "CheckGroup", pci.ErrGroupShared, m.sharingGroup(t).CheckGroup)
	})
}

func TestVFIONodes(t *testing.T) {
	onEachMachine(t, func(t *testing.T, m machine) {
		vf := m.enable(t, 1)
		assert.NoError(t, vf.Rebind(pci.VFIO, pci.VFIO))
		group, err := sysfs.LinkName(m.Sysfs, sysfs.Device(vf.Address, "iommu_group"))
		assert.NoError(t, err)
		nodes, err := vf.VFIONodes()
		assert.NoError(t, err)
		t.Log(nodes)
		if nodes[0] != "vfio/"+group || !slices.Contains(nodes, "vfio/vfio") {
			t.Errorf("got %v, want group %s first, and the container", nodes, group)
		}
		for _, node := range nodes {
			info, err := fs.Stat(m.Devfs, node)
			assert.NoError(t, err)
			if info.Mode()&fs.ModeCharDevice == 0 {
				t.Errorf("%s has mode %v", node, info.Mode())
			}
		}
	})
}

func TestVFWindow(t *testing.T) {
	onEachMachine(t, func(t *testing.T, m machine) {
		if size, known := m.pf.VFWindow(m.vfBAR); !known || size == 0 || size%(7*4096) != 0 {
			t.Errorf("got %d, %t; want room for 7 VFs of whole pages", size, known)
		}
		if size, known := m.pf.VFWindow(5); !known || size != 0 {
			t.Errorf("an unused BAR: got %d, %t; want 0, true", size, known)
		}
		if _, known := m.Function(nonexisting).VFWindow(0); known {
			t.Error("the window of a missing function is known")
		}
	})
}

func TestNothingBlocksOnAVM(t *testing.T) {
	for _, way := range []string{"group", "device"} {
		t.Run(way, func(t *testing.T) {
			onEachMachine(t, func(t *testing.T, m machine) {
				// The kernel would remove the first VF before it blocked on the second.
				vf := m.enable(t, 2)
				idle, err := m.pf.VF(0)
				assert.NoError(t, err)
				assert.NoError(t, vf.Rebind(pci.VFIO, pci.VFIO))
				assert.NoError(t, idle.Rebind(pci.VFIO, pci.VFIO))
				disable := func() error { return m.pf.SetNumVFs(0) }

				vm := m.holds[way](t, vf)
				t.Cleanup(func() { _ = vm.Close() })
				wantResult(t, "CheckNotInVM", pci.ErrInVM, vf.CheckNotInVM)
				wantResult(t, "Unbind", pci.ErrInVM, vf.Unbind)
				wantResult(t, "SetNumVFs(0)", pci.ErrInVM, disable)
				wantResult(t, "Unbind of a sibling", nil, idle.Unbind)
				wantBinding(t, vf, pci.VFIO, pci.VFIO)
				wantVFs(t, m.pf, 2)
				wantResult(t, "Rebind", pci.ErrInVM, func() error { return vf.Rebind(m.vfDriver, "") })

				assert.NoError(t, vm.Close())
				wantResult(t, "CheckNotInVM after the VM", nil, vf.CheckNotInVM)
				wantResult(t, "Unbind after the VM", nil, vf.Unbind)
				assert.NoError(t, vf.Rebind(pci.VFIO, pci.VFIO))
				wantResult(t, "SetNumVFs(0) after the VM", nil, disable)
				wantVFs(t, m.pf, 0)
			})
		})
	}
}
