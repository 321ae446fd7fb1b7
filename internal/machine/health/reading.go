// Package health finds out which GPUs are unhealthy, from the kernel alone or with xpumd's help.
package health

import (
	"cmp"
	"io/fs"
	"path"
	"strconv"
	"strings"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/drm"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
)

// defaultLimitCelsius is for sensors that state no limit, as on i915. Intel's device plugin uses it too.
const defaultLimitCelsius = 100

// reading is what a GPU shows at one moment. What cannot be read is left out.
type reading struct {
	gone          bool
	survivability bool
	// unreadable is true while it has no DRM driver to ask, as in a VM.
	unreadable bool
	wedged     *bool
	// verdict is the content of gpu_health.
	verdict     string
	sensors     []sensor
	fatalErrors *uint64
	microjoules *uint64
}

type sensor struct {
	label          string
	celsius, limit int
}

func read(machine drm.Machine, uid string, wake bool) reading {
	tree, address := machine.Sysfs, names.Address(uid)
	// Another card may have taken its place.
	id, err := sysfs.ReadString(tree, sysfs.Device(address, "device"))
	if machine.Function(address).Gone() || err == nil && address+"-"+id != uid {
		return reading{gone: true}
	}
	r := reading{survivability: sysfs.Exists(tree, sysfs.Device(address, "survivability_mode"))}
	counters, _ := sysfs.ReadString(tree, sysfs.Device(address, "aer_dev_fatal"))
	if _, total, found := strings.Cut(counters, "TOTAL_ERR_FATAL "); found {
		if count, err := strconv.ParseUint(strings.TrimSpace(total), 10, 64); err == nil {
			r.fatalErrors = &count
		}
	}

	// The rest would wake a sleeping GPU, which is not hot and cannot get wedged. On i915 it can stay so.
	driver, _ := machine.Function(address).Driver()
	nodes := machine.Nodes(address)
	r.unreadable = nodes.Render == ""
	if r.unreadable || machine.Function(address).Suspended() && !wake {
		return r
	}
	if wedged, known := machine.Wedged(driver, nodes); known {
		r.wedged = &wedged
	}
	r.verdict, _ = sysfs.ReadString(tree, sysfs.Device(address, "gpu_health"))
	inputs, _ := fs.Glob(tree, sysfs.Device(address, "hwmon", "hwmon*", "temp*_input"))
	for _, input := range inputs {
		stem := strings.TrimSuffix(input, "_input")
		if millidegrees, err := sysfs.ReadUint(tree, input); err == nil {
			label, _ := sysfs.ReadString(tree, stem+"_label")
			limit, _ := sysfs.ReadUint(tree, stem+"_crit")
			r.sensors = append(r.sensors, sensor{cmp.Or(label, path.Base(stem)), int(millidegrees / 1000), cmp.Or(int(limit/1000), defaultLimitCelsius)})
		}
	}
	// The first counter is the card's where there are several, and otherwise the package's.
	if counters, _ := fs.Glob(tree, sysfs.Device(address, "hwmon", "hwmon*", "energy*_input")); len(counters) > 0 {
		if energy, err := sysfs.ReadUint(tree, counters[0]); err == nil {
			r.microjoules = &energy
		}
	}
	return r
}
