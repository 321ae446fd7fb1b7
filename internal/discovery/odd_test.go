package discovery_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/drm"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
)

// files maps names to content, to a link's target after "->", or to one of the constants below.
type files map[string]string

const (
	absent = "(absent)"
	// A directory in place of a file is unreadable to root too.
	directory = "(directory)"
)

func writeDevice(t *testing.T, root, address string, changes files) {
	t.Helper()
	all := files{
		"vendor": "0x8086", "device": "0x56c0", "class": "0x038000", "numa_node": "-1", "driver": "->../../drivers/i915",
		"drm/card1/lmem_total_bytes": "1073741824", "drm/renderD128": directory,
	}
	maps.Copy(all, changes)
	for name, content := range all {
		name = filepath.Join(root, "bus/pci/devices", address, name)
		assert.NoError(t, os.MkdirAll(filepath.Dir(name), 0o755))
		switch target, isLink := strings.CutPrefix(content, "->"); {
		case isLink:
			assert.NoError(t, os.Symlink(target, name))
		case content == directory:
			assert.NoError(t, os.Mkdir(name, 0o755))
		case content != absent:
			assert.NoError(t, os.WriteFile(name, []byte(content+"\n"), 0o644))
		}
	}
}

type noQuery struct{}

func (noQuery) QueryMemory(string, string) (uint64, uint64, error) {
	return 0, 0, errors.New("no query")
}

func TestOddDevices(t *testing.T) {
	const lmem, xe = "drm/card1/lmem_total_bytes", "->../../drivers/xe"
	for name, test := range map[string]struct {
		address string
		files   files
		want    string
	}{
		"another vendor's card is ignored":      {files: files{"vendor": "0x10de"}, want: "ignored"},
		"an Intel network card is ignored":      {files: files{"device": "0x1593", "class": "0x020000", "driver": "->ice"}, want: "ignored"},
		"an unreadable vendor is reported":      {files: files{"vendor": directory}, want: "skipped: its sysfs files are unreadable"},
		"a garbage vendor is reported":          {files: files{"vendor": "intel"}, want: "is not a number"},
		"a garbage ID is reported":              {files: files{"device": "0x56c0c0"}, want: "not a 16-bit number"},
		"no driver is reported":                 {files: files{"driver": absent}, want: "no kernel driver"},
		"another driver is reported":            {files: files{"driver": "->simple"}, want: "bound to simple"},
		"no render node is reported":            {files: files{"drm/renderD128": absent}, want: "no render node for it; remove nomodeset"},
		"a garbage class does no harm":          {files: files{"class": "?", "numa_node": "?"}, want: "Flex 170, 1024 MiB"},
		"an unknown ID works":                   {files: files{"device": "0xffee"}, want: "Unknown, 1024 MiB"},
		"an accelerator on xe works":            {files: files{"device": "0xffee", "class": "0x120000", "driver": xe}, want: "Unknown, 1024 MiB"},
		"a VF in a VM is a GPU in any slot":     {address: "0000:00:02.0", want: "Flex 170, 1024 MiB, integrated false, 0 VFs"},
		"missing memory is unknown, not none":   {files: files{lmem: absent}, want: "unknown, integrated false"},
		"garbage memory is unknown":             {files: files{lmem: "-1"}, want: "unknown, integrated false"},
		"an integrated GPU has none":            {files: files{"device": "0xa7a0", lmem: absent}, want: ", 0 MiB, integrated true"},
		"an unknown ID in slot 2 is integrated": {address: "0000:00:02.0", files: files{"device": "0xffee", lmem: absent}, want: ", 0 MiB, integrated true"},
		"a count alone is no usable SR-IOV":     {files: files{"sriov_totalvfs": "7"}, want: "0 VFs, findings [{0000:03:00.0 DriverWithoutSRIOV"},
		"a garbage count is noted":              {files: files{"sriov_totalvfs": "many"}, want: "0 VFs, findings [{0000:03:00.0 GPUUnreadable"},
		"old xe tiles are added up": {
			files: files{"driver": xe, lmem: absent, "tile0/physical_vram_size_bytes": "0x40000000", "tile1/physical_vram_size_bytes": "0x40000000"}, want: "2048 MiB",
		},
		"one bad tile makes the size unknown": {
			files: files{"driver": xe, lmem: absent, "tile0/physical_vram_size_bytes": "0x40000000", "tile1/physical_vram_size_bytes": "?"}, want: ", unknown,",
		},
	} {
		t.Run(name, func(t *testing.T) {
			const healthy = "0000:09:00.0"
			sys, dev := t.TempDir(), t.TempDir()
			if test.address == "" {
				test.address = simtest.First
			}
			writeDevice(t, sys, test.address, test.files)
			writeDevice(t, sys, healthy, nil)
			assert.NoError(t, os.MkdirAll(filepath.Join(dev, "dri/renderD128"), 0o755))
			machine, err := drm.Open(sys, dev)
			assert.NoError(t, err)
			machine.Querier = noQuery{}
			inventory, err := discovery.Scan(machine)
			assert.NoError(t, err)
			if got := verdict(inventory, test.address); !strings.Contains(got, test.want) {
				t.Errorf("got %q, want %q", got, test.want)
			}
			if got := verdict(inventory, healthy); !strings.Contains(got, "Flex 170, 1024 MiB") {
				t.Errorf("the healthy GPU is %q", got)
			}
		})
	}
}

func verdict(inventory discovery.Inventory, address string) string {
	for _, gpu := range inventory.GPUs {
		if gpu.Address == address {
			memory := "unknown"
			if gpu.MemoryMiB != nil {
				memory = fmt.Sprintf("%d MiB", *gpu.MemoryMiB)
			}
			return fmt.Sprintf("%s, %s, integrated %t, %d VFs, findings %v", gpu.Model, memory, gpu.Integrated, gpu.MaxVFs, gpu.Findings)
		}
	}
	for _, skipped := range inventory.Skipped {
		if skipped.Address == address {
			return "skipped: " + skipped.Reason + "; " + skipped.Cure
		}
	}
	return "ignored"
}
