package sim_test

import (
	"fmt"
	"io/fs"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"

	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
)

func TestEveryFileOfEveryPresetResolves(t *testing.T) {
	for _, preset := range sim.Presets() {
		for _, kernel := range preset.Kernels {
			t.Run(preset.Name+" on "+kernel, func(t *testing.T) {
				vfs := min(preset.MaxVFs, 2)
				if kernel == sim.KernelI915Upstream {
					vfs = 0
				}
				r := newRig(t, fmt.Sprintf("{preset: %s, kernel: %s, existingVFs: %d}", preset.Name, kernel, vfs), sim.Delays{})
				r.must(fs.WalkDir(r.Sysfs(), ".", func(name string, _ fs.DirEntry, err error) error {
					r.must(err)
					info, err := r.Sysfs().Stat(name)
					if err == nil && info.Mode().IsRegular() && info.Mode()&0o400 != 0 {
						_, err = fs.ReadFile(r.Sysfs(), name)
					}
					return err
				}))
				for i := range vfs {
					r.must(r.openVF(i, "a").Close())
				}
				equal(t, "violations", r.Violations(), nil)
				equal(t, "leftovers", r.Leftovers(), nil)
			})
		}
	}
}

func TestDevfs(t *testing.T) {
	r := newRig(t, b60, sim.Delays{})
	r.must(fstest.TestFS(r.Devfs(), "null", "mei0", "dri/card0", "dri/by-path/pci-"+pf0+"-card", "vfio/vfio"))
	for name, gid := range map[string]uint32{"dri/card1": 44, "dri/renderD128": 109} {
		info, err := r.Devfs().Stat(name)
		r.must(err)
		stat := info.Sys().(*syscall.Stat_t)
		equal(t, name, fmt.Sprintf("%v %d %#x", info.Mode(), stat.Gid, stat.Rdev), fmt.Sprintf("Dcrw-rw---- %d 0x103", gid))
	}
	r.reads("class/drm/renderD128/dev", "226:128")
}

func TestSysfs(t *testing.T) {
	play(t, map[string]scenario{
		"errors are those of a file system": {gpus: b60, run: func(r rig) {
			for name, want := range map[string]syscall.Errno{
				pf + "nothing": syscall.ENOENT, pf + "vendor/x": syscall.ENOTDIR, pf + "drm": syscall.EISDIR,
				pf + "reset": syscall.EACCES, "/bus": syscall.EINVAL,
			} {
				_, err := r.Sysfs().ReadFile(name)
				r.is(err, want)
			}
			r.refuses(pf+"vendor", "1", syscall.EACCES)
			r.refuses(pf+"reset", "0", syscall.EINVAL)
			r.refuses(pf+"sriov_drivers_autoprobe", "2", syscall.EINVAL)
			_, err := r.Sysfs().ReadLink(pf + "vendor")
			r.is(err, syscall.EINVAL)
			_, _, err = r.QueryMemory("renderD128", "i915")
			r.is(err, syscall.EINVAL)
		}},
		"the tenth resource is the VF BAR window": {gpus: b60, run: func(r rig) {
			lines := strings.Split(r.read(pf+"resource"), "\n")
			var start, end uint64
			_, err := fmt.Sscan(lines[9], &start, &end)
			r.must(err)
			equal(r.t, "lines", len(lines), 13)
			equal(r.t, "window", end-start+1, 56*gib)
		}},
		"other devices stand beside the GPUs": {gpus: "{preset: arc-a770}", run: func(r rig) {
			r.reads("class/drm/card0/device/vendor", "0x1a03")
			r.holds("class/drm/card0/device/boot_vga", 1)
			r.reads(devices+"0000:01:00.0/vendor", "0x8086")
			r.lacks(pf+"sriov_totalvfs", pf+"drm/card1/lmem_total_bytes", "fs/cgroup/dmem.capacity")
			equal(r.t, "memory", r.memory("renderD128", "i915"), [2]uint64{16288, 16288})
		}},
		"a machine file overrides the preset": {
			gpus: "{preset: arc-pro-b60, memoryMiB: 8192, maxVFs: 3, numaNode: -1, debugfs: false, bootVGA: true, deviceID: 0xe212}",
			run: func(r rig) {
				r.reads("fs/cgroup/dmem.capacity", fmt.Sprintf("drm/%s/vram0 %d", pf0, uint64(8*gib)))
				r.holds(pf+"sriov_totalvfs", 3)
				r.holds(pf+"numa_node", -1)
				r.holds(pf+"boot_vga", 1)
				r.reads(pf+"device", "0xe212")
				r.lacks("kernel/debug/dri", admin+"vf4")
			},
		},
	})
}
