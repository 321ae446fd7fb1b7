package sim_test

import (
	"fmt"
	"syscall"
	"testing"
)

func TestXeProvisioning(t *testing.T) {
	const quota1, quota2 = admin + "vf1/profile/vram_quota", admin + "vf2/profile/vram_quota"
	shares := func(want map[int]int) func(rig) {
		return func(r rig) {
			for count, memoryMiB := range want {
				r.set(numVFs, count)
				equal(r.t, fmt.Sprint("share of ", count), r.vf(count-1).MemoryMiB, memoryMiB)
				r.set(numVFs, 0)
			}
		}
	}
	play(t, map[string]scenario{
		"7.1 shares are powers of two": {gpus: b60, run: shares(map[int]int{1: 8192, 2: 4096, 4: 4096, 5: 2048, 7: 2048})},
		"6.19 shares out all VRAM":     {gpus: b60v619, run: shares(map[int]int{1: 24352, 3: 8116})},
		"the other shares are powers of two": {gpus: b60, run: func(r rig) {
			r.set(numVFs, 3)
			r.holds(debugfs+"sriov/vf3/tile0/ggtt_quota", gib)
			r.holds(debugfs+"sriov/vf3/tile0/gt1/contexts_quota", 16384)
			r.holds(debugfs+"gt0/vf3/doorbells_quota", 64)
			r.holds(admin+"vf3/profile/exec_quantum_ms", 0)
		}},
		"a quota rounds up, and a failed write leaves 0": {gpus: b60, run: func(r rig) {
			r.set(quota1, gib+1)
			r.holds(quota1, gib+2*mib)
			r.refuses(quota1, "lots", syscall.EINVAL)
			r.holds(quota1, gib+2*mib)
			r.refuses(quota1, "18446744073709551615", syscall.ENOSPC)
			r.holds(quota1, 0)
		}},
		"a bulk quota goes to every possible VF until one does not fit": {gpus: b60, run: func(r rig) {
			r.refuses(admin+".bulk_profile/vram_quota", fmt.Sprint(8*gib), syscall.ENOSPC)
			r.holds(quota2, 8*gib)
			r.holds(admin+"vf3/profile/vram_quota", 0)
		}},
		"one staged quota leaves the other VFs without VRAM": {gpus: b60, run: func(r rig) {
			r.set(quota1, 6*gib)
			r.set(numVFs, 2)
			equal(r.t, "memory", r.memory("renderD129", "xe"), [2]uint64{6144, 6144})
			r.boundTo(vf2, "")
			r.refuses(drivers+"xe/bind", vf2, syscall.ENODATA)
			r.set(quota2, gib)
			r.write(drivers+"xe/bind", vf2)
			r.reads("fs/cgroup/dmem.capacity", fmt.Sprintf("drm/%s/vram0 %d\ndrm/%s/vram0 %d\ndrm/%s/vram0 %d",
				pf0, 24480*mib, vf1, 6*gib, vf2, gib))
		}},
		"disabling leaves higher VFs and the PF as they are": {gpus: b60, run: func(r rig) {
			r.enableXe(1)
			r.set(quota2, gib)
			r.set(numVFs, 0)
			r.holds(quota1, 0)
			r.holds(admin+"vf1/profile/exec_quantum_ms", 0)
			r.holds(quota2, gib)
			r.holds(admin+"vf2/profile/exec_quantum_ms", 16)
			r.holds(admin+"pf/profile/exec_quantum_ms", 16)
		}},
		"scheduling values are capped and checked": {gpus: b60, run: func(r rig) {
			r.set(admin+"vf1/profile/exec_quantum_ms", 200_000)
			r.holds(admin+"vf1/profile/exec_quantum_ms", 100_000)
			r.refuses(admin+".bulk_profile/sched_priority", "high", syscall.EINVAL)
			r.write(admin+".bulk_profile/sched_priority", "normal")
			r.write(admin+"pf/profile/sched_priority", "high")
			r.reads(admin+"pf/profile/sched_priority", "low normal [high]")
			r.reads(admin+"vf7/profile/sched_priority", "low [normal]")
			r.set(debugfs+"gt1/vf1/exec_quantum_ms", 1)
			_, err := r.Sysfs().ReadFile(admin + "vf1/profile/exec_quantum_ms")
			r.is(err, syscall.EUCLEAN)
		}},
		"a VF stays stopped until its next reset": {gpus: b60, run: func(r rig) {
			r.refuses(admin+"vf1/stop", "1", syscall.EIO)
			r.set(numVFs, 1)
			r.set(admin+"vf1/stop", 1)
			// Each GT says ESTALE.
			r.refuses(admin+"vf1/stop", "1", syscall.EUCLEAN)
			r.set(devices+vf1+"/reset", 1)
			r.refuses(debugfs+"sriov/vf1/resume", "1", syscall.EUCLEAN)
			r.set(debugfs+"sriov/vf1/pause", 1)
			r.set(debugfs+"sriov/vf1/resume", 1)
			r.set(admin+"vf1/stop", 1)
		}},
		"6.18 skips a GT with staged quotas and releases everything": {gpus: b60v618, run: func(r rig) {
			r.lacks(pf+"sriov_admin", debugfs+"sriov", debugfs+"gt1/vf1/lmem_quota", drivers+"xe-vfio-pci")
			r.set(debugfs+"gt0/vf1/lmem_quota", gib)
			r.set(numVFs, 1)
			r.holds(debugfs+"gt0/vf1/contexts_quota", 0)
			r.holds(debugfs+"gt1/vf1/contexts_quota", 32768)
			r.boundTo(vf1, "")
			r.set(numVFs, 0)
			equal(r.t, "leftovers", r.Leftovers(), nil)
		}},
		"6.19 enters custom mode on a debugfs write": {gpus: b60v619, run: func(r rig) {
			const restore = debugfs + "sriov/restore_auto_provisioning"
			r.lacks(quota1)
			r.set(debugfs+"gt0/vf1/lmem_quota", gib)
			r.set(numVFs, 1)
			r.holds(debugfs+"gt1/vf1/contexts_quota", 0)
			r.refuses(restore, "1", syscall.EBUSY)
			r.set(numVFs, 0)
			r.holds(debugfs+"sriov/vf1/tile0/vram_quota", gib)
			r.set(restore, 1)
			r.refuses(numVFs, "1", syscall.EUCLEAN)
			r.set(numVFs, 1)
			r.boundTo(vf1, "xe")
		}},
	})
}

func TestI915Provisioning(t *testing.T) {
	const auto = iov + "pf/auto_provisioning"
	play(t, map[string]scenario{
		"automatic shares are released on disable": {gpus: flex, run: func(r rig) {
			r.set(numVFs, 2)
			r.holds(devices+vf2+"/drm/card3/lmem_total_bytes", 7058*mib)
			r.holds(pf+"drm/card1/lmem_total_bytes", 14248*mib)
			r.holds(pf+"drm/card1/lmem_avail_bytes", 132*mib)
			r.set(numVFs, 0)
			r.holds(iov+"pf/gt/available/lmem_max_quota", 14120*mib)
		}},
		"a time slice makes the quotas last": {gpus: flex, run: func(r rig) {
			r.set(numVFs, 1)
			r.set(iov+"vf1/gt/exec_quantum_ms", 0)
			r.holds(auto, 1)
			r.set(iov+"vf1/gt/exec_quantum_ms", 8)
			r.holds(auto, 0)
			r.set(numVFs, 0)
			r.holds(iov+"vf1/gt/lmem_quota", 14118*mib)
			r.refuses(auto, "1", syscall.ESTALE)
			r.write(iov+"vf1/control", "clear")
			r.set(auto, 1)
			equal(r.t, "leftovers", r.Leftovers(), nil)
		}},
		"too large a quota is refused": {gpus: flex, run: func(r rig) {
			r.set(iov+"vf1/gt/lmem_quota", gib)
			r.refuses(iov+"vf1/gt/lmem_quota", fmt.Sprint(14122*mib), syscall.EDQUOT)
			r.holds(iov+"vf1/gt/lmem_quota", 0)
			r.set(iov+"vf1/gt/ggtt_quota", 1)
			r.refuses(iov+"vf1/gt/ggtt_quota", fmt.Sprint(5*gib), syscall.E2BIG)
			r.holds(iov+"vf1/gt/ggtt_quota", 65536)
			r.refuses(iov+"pf/gt/lmem_spare", "0", syscall.EINVAL)
		}},
		"a partly provisioned VF fails the enable": {gpus: flex, run: func(r rig) {
			r.set(iov+"vf1/gt/lmem_quota", gib)
			r.refuses(numVFs, "1", syscall.ENOKEY)
			r.holds(iov+"vf1/gt/lmem_quota", gib)
		}},
		"manual mode without quotas yields useless VFs": {gpus: flex, run: func(r rig) {
			r.set(auto, 0)
			r.set(numVFs, 1)
			r.has(devices + vf1)
			r.boundTo(vf1, "")
		}},
		"an integrated GPU has VFs without VRAM": {gpus: "{preset: igpu}", run: func(r rig) {
			const card = igpu + "drm/card1/"
			r.lacks(card+"iov", card+"prelim_iov/vf1/gt0/lmem_quota", card+"lmem_total_bytes", igpu+"hwmon")
			r.set(igpu+"sriov_numvfs", 7)
			r.has(card + "prelim_iov/vf7/gt0/ggtt_quota")
			equal(r.t, "memory", r.memory("renderD135", "i915"), [2]uint64{})
		}},
	})
}

func TestIntelProfilesFit(t *testing.T) {
	fit := func(count, tileMiB int, gtDirs ...string) func(rig) {
		return func(r rig) {
			for n := 1; n <= count; n++ {
				for _, format := range gtDirs {
					dir := fmt.Sprintf(format, n)
					r.set(dir+"contexts_quota", 1024)
					r.set(dir+"doorbells_quota", 240/count)
					if _, err := r.Sysfs().Stat(dir + "lmem_quota"); err == nil {
						r.set(dir+"lmem_quota", tileMiB*mib/count)
						r.set(dir+"ggtt_quota", 3840*mib/count)
					}
				}
			}
			r.set(numVFs, count)
			equal(r.t, "nodes of the last VF", len(r.vf(count-1).Nodes), 2)
		}
	}
	play(t, map[string]scenario{
		"flex-140":    {gpus: "{preset: flex-140}", run: fit(12, 4654, iov+"vf%d/gt/")},
		"flex-170":    {gpus: flex, run: fit(16, 13542, iov+"vf%d/gt/")},
		"max-1550":    {gpus: "{preset: max-1550}", run: fit(63, 122880/2, iov+"vf%d/gt0/", iov+"vf%d/gt1/")},
		"arc-pro-b60": {gpus: b60v618, run: fit(7, 24192, debugfs+"gt0/vf%d/", debugfs+"gt1/vf%d/")},
	})
}
