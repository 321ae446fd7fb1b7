package usage

import (
	"time"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/fdinfo"
	"github.com/intelgpudra/intel-gpu-dra/internal/usageapi"
)

// Use is what is reported of one pod and device, with what it takes to judge the pod.
type Use struct {
	usageapi.Use

	devices          []Device
	memory           fdinfo.Memory
	leaving, running bool
}

// Report returns a scan as the plugin serves it.
func Report(node string, scanned time.Time, uses []Use) *usageapi.Report {
	report := &usageapi.Report{Node: node, Time: scanned, Uses: make([]usageapi.Use, len(uses))}
	for i, use := range uses {
		report.Uses[i] = use.Use
	}
	return report
}

// useKey names a Use from one scan to the next.
type useKey struct{ pod, address string }

func (u Use) key() useKey { return useKey{u.PodUID, u.Address} }

func (u Use) isVM() bool { return u.devices[0].VFIO }
