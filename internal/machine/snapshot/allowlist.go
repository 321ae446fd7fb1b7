package snapshot

// access says how much of a file is saved.
type access int

const (
	// modeOnly leaves the file unopened.
	modeOnly access = iota
	// content is for what the kernel answers from memory, and for links.
	content
	// contentIfAwake is for files whose reading can wake a suspended GPU.
	contentIfAwake
)

// allowList maps patterns to how their files are saved. Nothing else is opened.
type allowList map[access][]string

func mateFiles() allowList {
	return allowList{content: {"vendor", "device", "class", "driver", "iommu_group"}}
}

func functionFiles() allowList {
	return allowList{
		content: {
			"vendor", "device", "class", "driver", "iommu_group", "numa_node", "physfn", "subsystem_vendor", "subsystem_device",
			"drm/card*/lmem_total_bytes", "tile[0-9]/physical_vram_size_bytes",
		},
		// A read of driver_override waits for the device lock, which a hung unbind holds.
		modeOnly: {"driver_override", "reset", "drm/card*", "drm/renderD*", "vfio-dev/vfio*"},
	}
}

// pfFiles is what a function that is no VF has besides.
func pfFiles() allowList {
	const admin, iov = "sriov_admin/*/profile/", "drm/card*/prelim_iov/"
	return allowList{
		content: {
			"revision", "resource", "boot_vga", "power/runtime_status",
			"sriov_totalvfs", "sriov_offset", "sriov_stride", "sriov_vf_device", "sriov_drivers_autoprobe", "virtfn*",
			"survivability_mode", "aer_dev_fatal", "hwmon/hwmon*/temp*_label",
			iov + "pf/auto_provisioning", "drm/card*/iov",
		},
		contentIfAwake: {
			"gpu_health", "hwmon/hwmon*/temp*_input", "hwmon/hwmon*/temp*_crit",
			admin + "exec_quantum_ms", admin + "preempt_timeout_us", admin + "vram_quota",
			iov + "*/gt*/exec_quantum_ms", iov + "*/gt*/preempt_timeout_us", iov + "vf*/gt*/*_quota",
			iov + "pf/gt*/available/ggtt_free",
		},
		// A read of sriov_numvfs blocks for as long as a write to it does.
		modeOnly: {"sriov_numvfs", "tile[0-9]", "tile[0-9]/gt[0-9]", "drm/card*/gt/gt[0-9]", "*.mei-gsc*/mei/mei*", "sriov_admin/vf1/stop"},
	}
}

// debugfsFiles has time slices only where sriov_admin does not.
func debugfsFiles(hasAdmin bool) allowList {
	list := allowList{modeOnly: {"name", "sriov/vf1/reset", "gt[0-9]/vf1/control"}}
	if !hasAdmin {
		list[contentIfAwake] = []string{"gt[0-9]/[pv]f*/exec_quantum_ms", "gt[0-9]/[pv]f*/preempt_timeout_us"}
	}
	return list
}

// devFiles has every DRM node, since those of other vendors take numbers too.
func devFiles() allowList {
	return allowList{modeOnly: {"dri/card*", "dri/renderD*", "iommu", "vfio/vfio"}}
}
