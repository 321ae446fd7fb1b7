package limits

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
)

const (
	cgroupRoot = "fs/cgroup"
	maxFile    = "dmem.max"
)

// readRegions returns none unless a runtime can set limits. The controller also works under cgroup
// v1, where runtimes refuse them.
func readRegions(sysfs fs.FS) Regions {
	controllers, _ := fs.ReadFile(sysfs, path.Join(cgroupRoot, "cgroup.controllers"))
	if !slices.Contains(strings.Fields(string(controllers)), "dmem") {
		return nil
	}
	regions := Regions{}
	capacities, _ := readAmounts(sysfs, "", "dmem.capacity")
	for region, capacity := range capacities {
		if parts := strings.Split(region, "/"); len(parts) == 3 && parts[0] == "drm" && strings.HasPrefix(parts[2], "vram") && capacity > 0 {
			if regions[parts[1]] == nil {
				regions[parts[1]] = Amounts{}
			}
			regions[parts[1]][region] = capacity
		}
	}
	return regions
}

// readAmounts leaves out the regions that have "max".
func readAmounts(sysfs fs.FS, cgroup, file string) (Amounts, error) {
	text, err := fs.ReadFile(sysfs, path.Join(cgroupRoot, cgroup, file))
	amounts := Amounts{}
	for line := range strings.Lines(string(text)) {
		region, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		if bytes, err := strconv.ParseUint(value, 10, 64); err == nil {
			amounts[region] = bytes
		}
	}
	return amounts, err
}

// String returns the amounts as dmem.max takes them.
func (a Amounts) String() string {
	var lines []string
	for _, region := range slices.Sorted(maps.Keys(a)) {
		lines = append(lines, fmt.Sprint(region, " ", a[region]))
	}
	return strings.Join(lines, "\n")
}

// cgroupDir turns an OCI cgroupsPath into a directory. With systemd it is SLICE:PREFIX:NAME, and each
// dash in a slice's name stands for a level.
func cgroupDir(cgroupsPath string) string {
	parts := strings.Split(cgroupsPath, ":")
	if len(parts) != 3 {
		return cgroupsPath
	}
	slice, dir := strings.TrimSuffix(parts[0], ".slice"), ""
	for i, letter := range slice + "-" {
		if letter == '-' {
			dir = path.Join(dir, slice[:i]+".slice")
		}
	}
	return path.Join(dir, parts[1]+"-"+parts[2]+".scope")
}
