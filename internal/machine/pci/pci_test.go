package pci_test

import (
	"errors"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/pci"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
)

// These are the machines that test/kernel cannot boot. All else is tested there.

const gpu, other = "0000:03:00.0", "0000:03:00.1"

type readOnly struct{ fstest.MapFS }

func (readOnly) WriteFile(string, []byte) error { return fs.ErrPermission }

func function(files fstest.MapFS) pci.Function {
	return pci.Bus{Sysfs: readOnly{files}, Devfs: fstest.MapFS{}}.Function(gpu)
}

func link(target string) *fstest.MapFile {
	return &fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte(target)}
}

func TestCheckGroupJudgesMembers(t *testing.T) {
	const bridge, audio, display = "0x060400", "0x040300", "0x030000"
	for _, test := range []struct {
		class, driver string
		want          error
	}{
		{bridge, "", nil},
		{bridge, "pcieport", nil},
		{bridge, "shpchp", pci.ErrGroupShared},
		{audio, "", nil},
		{audio, "pci-stub", nil},
		{audio, pci.VFIO, nil},
		{audio, "snd_hda_intel", pci.ErrGroupShared},
		{display, "", pci.ErrGroupShared},
		{display, pci.VFIO, pci.ErrGroupShared},
	} {
		files := fstest.MapFS{
			sysfs.Device(gpu, "iommu_group"):         link("../../../../kernel/iommu_groups/4"),
			"kernel/iommu_groups/4/devices/" + gpu:   {},
			"kernel/iommu_groups/4/devices/" + other: {},
			sysfs.Device(other, "class"):             {Data: []byte(test.class)},
		}
		if test.driver != "" {
			files[sysfs.Device(other, "driver")] = link(test.driver)
		}
		if err := function(files).CheckGroup(); !errors.Is(err, test.want) {
			t.Errorf("class %s on %q: got %v, want %v", test.class, test.driver, err, test.want)
		}
	}
}

func TestCheckGroupWithoutIOMMU(t *testing.T) {
	if err := function(fstest.MapFS{}).CheckGroup(); !errors.Is(err, pci.ErrNoIOMMU) {
		t.Errorf("got %v, want %v", err, pci.ErrNoIOMMU)
	}
}

func TestUnbindDoesNotRiskAHiddenVM(t *testing.T) {
	f := function(fstest.MapFS{sysfs.Device(gpu, "driver"): link(pci.VFIO), sysfs.Device(gpu, "iommu_group"): link("4")})
	if err := f.Unbind(); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v, want the error about the group's missing node, and no write", err)
	}
}

func TestVFWindowWithoutRoom(t *testing.T) {
	resource := strings.Repeat("0x0 0x0 0x0\n", 7) + "0x0000000000000000 0x0000000006ffffff 0x000000000014220c\n"
	f := function(fstest.MapFS{sysfs.Device(gpu, "resource"): {Data: []byte(resource)}})
	if size, known := f.VFWindow(0); size != 0 || !known {
		t.Errorf("got %d, %t; want 0, true", size, known)
	}
}
