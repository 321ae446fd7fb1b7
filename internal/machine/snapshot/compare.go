package snapshot

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/snapshot/record"
)

// Differences lists, sorted, where a served machine is not as recorded. It ignores the numbers of
// IOMMU groups and of hwmon, MEI and VFIO nodes, and temperatures.
func Differences(recorded, served *record.Snapshot) []string {
	want, got := comparableValues(recorded), comparableValues(served)
	for name := range got {
		want[name] = cmp.Or(want[name], "absent")
	}
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(want)) {
		if is := cmp.Or(got[name], "absent"); is != want[name] {
			lines = append(lines, fmt.Sprintf("%s was %s, and is %s", name, want[name], is))
		}
	}
	return lines
}

func comparableValues(s *record.Snapshot) map[string]string {
	all := map[string]string{"drivers": fmt.Sprint(s.Drivers)}
	arbitrary := regexp.MustCompile(`(hwmon|mei|vfio/?|gsc\.|gscfi\.)\d+`)
	groups := map[string][]string{}
	add := func(owner string, files record.Files) {
		for name, entry := range files {
			switch base := path.Base(name); {
			case base == "iommu_group":
				groups[files.Value(name)] = append(groups[files.Value(name)], owner)
				continue
			case base == "aer_dev_fatal":
				entry = entry[strings.LastIndex(entry, "\n")+1:]
			case strings.HasSuffix(base, "_input"):
				entry = "present"
			}
			all[owner+" "+arbitrary.ReplaceAllString(name, "${1}N")] = entry
		}
	}
	add("/dev", s.Dev)
	for address, files := range s.GroupMates {
		add(address, files)
	}
	for address, f := range s.Functions {
		add(address, f.Sysfs)
		add(address+" debugfs", f.Debugfs)
		all[address+" PCIe root"] = cmp.Or(f.PCIeRoot, "unknown")
		all[address+" dmem"] = fmt.Sprint(f.DMem)
		all[address+" wedged"] = fmt.Sprint(f.Wedged)
		for node, answer := range f.Queries {
			all[address+" query on "+node] = cmp.Or(answer.Error, fmt.Sprintf("%d bytes, %d visible", answer.Total, answer.CPUVisible))
		}
	}
	for _, members := range groups {
		slices.Sort(members)
		all[members[0]+" IOMMU group"] = fmt.Sprint(members)
	}
	return all
}
