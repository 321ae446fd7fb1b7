package sim

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/catalog"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/drm"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/snapshot/record"
)

const iovGlob = "drm/card*/prelim_iov/"

// recordedSpecs describes the PFs of a snapshot, and says where it had to guess.
func recordedSpecs(snapshot *record.Snapshot) (specs []spec, guesses []string, err error) {
	taken := map[address]bool{}
	for name := range snapshot.GroupMates {
		if a, ok := parseAddress(name); ok {
			taken[a] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(snapshot.Functions)) {
		f := snapshot.Functions[name]
		a, ok := parseAddress(name)
		id := f.Sysfs.Number("device")
		switch {
		case f.Sysfs.Has("physfn"):
			continue
		case !ok:
			return nil, nil, fmt.Errorf("functions[%s]: the address is not of the form 0000:4d:00.0", name)
		case id == 0 || id > math.MaxUint16:
			return nil, nil, fmt.Errorf("functions[%s].sysfs[device]: %q holds no device ID", name, f.Sysfs["device"])
		case len(specs) == maxGPUs:
			return nil, nil, fmt.Errorf("functions: a machine holds at most %d PCI GPUs", maxGPUs)
		}
		s, guessed := recordedSpec(snapshot, a, f)
		for index := -1; index < s.totalVFs; index++ {
			at := a
			if index >= 0 {
				at = s.vfAddress(index)
			}
			if taken[at] {
				return nil, nil, fmt.Errorf("functions[%s]: it or a VF needs %s, which is not free", name, at)
			}
			taken[at] = true
		}
		specs = append(specs, s)
		for _, guess := range guessed {
			guesses = append(guesses, name+": "+guess)
		}
	}
	return specs, guesses, nil
}

func recordedSpec(snapshot *record.Snapshot, a address, f record.Function) (s spec, guesses []string) {
	files := f.Sysfs
	id := DeviceID(files.Number("device"))
	s = spec{
		Preset: closestPreset(id, a, f), address: a, recorded: &f,
		totalVFs: int(min(files.Number("sriov_totalvfs"), maxDiscreteVFs)),
		vfOffset: address(uint16(files.Number("sriov_offset"))), vfStride: address(uint16(files.Number("sriov_stride"))),
		bootVGA: files.Value("boot_vga") == "1", numaNode: -1,
		// Only a driver that is up shows whether there is a debugfs.
		debugfs: len(f.Debugfs) > 0 || !files.Has("drm/*"),
	}
	if s.DeviceID != id {
		guesses = append(guesses, fmt.Sprintf("no preset has the device ID %s, so it behaves as %s", id, s.Name))
	}
	s.DeviceID = id
	if n, err := strconv.Atoi(files.Value("numa_node")); err == nil {
		s.numaNode = n
	}
	s.MaxVFs = 0
	if files.Has("sriov_totalvfs") {
		s.MaxVFs = max(s.totalVFs, 1)
		s.vfBAR = cmp.Or(s.vfBAR, gib)
	}
	if registers, known := recordedBAR(files, vfRegistersLine); known && s.MaxVFs > 0 {
		window, _ := recordedBAR(files, vfMemoryLine)
		s.noVFSpace, s.window = registers == 0 || window == 0 && s.discrete(), &window
	}
	s.readGTs(files)

	s.adminOnly = slices.ContainsFunc(slices.Collect(maps.Values(f.Queries)), func(a record.Answer) bool { return a.Error == drm.ErrNoRegions.Error() })
	var known bool
	s.kernel, known = recordedKernel(s, snapshot.Drivers)
	if !known {
		guesses = append(guesses, "nothing shows which kernel interface it would have, so it gets "+s.kernel)
	}
	if size := recordedMemory(f) / mib; s.discrete() && size >= minMemoryMiB && size <= maxMemoryMiB {
		s.MemoryMiB = int(size)
	} else if s.discrete() {
		guesses = append(guesses, fmt.Sprintf("the size of its memory is not known, so it gets %d MiB", s.MemoryMiB))
	}
	first, second := snapshot.Functions[files.Value("virtfn0")].Sysfs, snapshot.Functions[files.Value("virtfn1")].Sysfs
	s.sharedGroup = second.Has("iommu_group") && first.Value("iommu_group") == second.Value("iommu_group")
	return s, guesses
}

// closestPreset goes by the ID, then by the family, and then by the driver.
func closestPreset(id DeviceID, a address, f record.Function) Preset {
	presets := Presets()
	if i := slices.IndexFunc(presets, func(p Preset) bool { return p.DeviceID == id }); i >= 0 {
		return presets[i]
	}
	entry, known := catalog.Lookup(uint16(id))
	answered := slices.ContainsFunc(slices.Collect(maps.Values(f.Queries)), func(a record.Answer) bool { return a.Error == "" })
	name := "arc-a770"
	switch {
	case entry.Integrated, !known && recordedMemory(f) == 0 && (answered || a&^7 == integratedAddress):
		name = "igpu"
	case strings.Contains(entry.Family, "Max"):
		name = "max-1550"
	case strings.Contains(entry.Family, "Flex"):
		name = "flex-170"
	case strings.Contains(entry.Family, "A-Series"):
	case strings.Contains(entry.Family, "B-Series"), f.Sysfs.Value("driver") == driverXe:
		name = "arc-pro-b60"
	case f.Sysfs.Has("sriov_totalvfs"):
		name = "flex-170"
	}
	preset, _ := findPreset(name)
	return preset
}

// readGTs takes the numbers of tiles and GTs from a driver that shows them.
func (s *spec) readGTs(files record.Files) {
	const maxTiles = 4
	tiles, gts := len(files.Glob("tile?")), len(files.Glob("tile?/gt?"))
	if tiles == 0 {
		gts = len(files.Glob("drm/card*/gt/gt?"))
		tiles = gts
		if !s.discrete() {
			tiles = min(gts, 1)
		}
	}
	if tiles > 0 {
		s.Tiles, s.mediaGT = min(tiles, maxTiles), gts > tiles
	}
}

// recordedKernel tells the kernels apart by the files that only some of them have.
func recordedKernel(s spec, loaded []string) (kernel string, known bool) {
	files := s.recorded.Sysfs
	switch driver := files.Value("driver"); {
	case s.adminOnly:
		return KernelXe72, true
	case driver == driverXe && files.Has("survivability_mode") && !files.Has("drm/*"):
		if strings.HasPrefix(files.Value("survivability_mode"), "Survivability") {
			return KernelXe619, false
		}
		return KernelXe71, true
	case driver == driverXe && s.totalVFs > 0 && !files.Has("sriov_admin/pf/profile/*"):
		return KernelXe618, true
	case driver == driverXe && s.discrete() && !files.Has("sriov_admin/vf1/profile/vram_quota") && (s.totalVFs > 0 || !files.Has("hwmon/*/*_crit")):
		return KernelXe619, true
	case driver == driverXe:
		return KernelXe71, true
	case driver == driverI915 && !s.discrete() && files.Has(iovGlob+"pf/gt0/*"):
		return KernelI915DKMS, true
	case driver == driverI915 && (files.Has(iovGlob+"pf/*") || s.totalVFs == 0 && files.Has("drm/card*/lmem_total_bytes")):
		return KernelI915Backport, true
	case driver == driverI915:
		return KernelI915Upstream, true
	case slices.Contains(loaded, driverXe) && !slices.Contains(loaded, driverI915):
		return KernelXe71, false
	}
	return s.Kernels[0], false
}

// recordedMemory returns a function's VRAM in bytes, from the first source that has it.
func recordedMemory(f record.Function) uint64 {
	var queried, dmem uint64
	for _, answer := range f.Queries {
		queried = max(queried, answer.Total)
	}
	for region, size := range f.DMem {
		if n, err := strconv.ParseUint(size, 10, 64); err == nil && strings.HasPrefix(region, "vram") {
			dmem += n
		}
	}
	sum := func(pattern string) (total uint64) {
		for _, name := range f.Sysfs.Glob(pattern) {
			total += f.Sysfs.Number(name)
		}
		return total
	}
	return cmp.Or(queried, sum("drm/card*/lmem_total_bytes"), sum("tile?/physical_vram_size_bytes"), dmem)
}

// recordedBAR returns the size of a line of the resource file. A range that found no room has none.
func recordedBAR(files record.Files, line int) (size uint64, known bool) {
	lines := strings.Split(files.Value("resource"), "\n")
	if line >= len(lines) {
		return 0, false
	}
	var start, end uint64
	if _, err := fmt.Sscan(lines[line], &start, &end); err != nil || start == 0 || end < start {
		return 0, err == nil
	}
	return end - start + 1, true
}
