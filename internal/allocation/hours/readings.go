package hours

import (
	"math"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/internal/usageapi"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

const (
	// maxScanAge is when a scan no longer says what pods use.
	maxScanAge = 15 * time.Minute
	// maxMiB is the most that a GpuAllocationState lets a GPU have.
	maxMiB = 1 << 20
)

// Readings has what the claims of one node use. The zero value knows nothing.
type Readings struct {
	scanned time.Time
	claims  map[holding]reading
	// engines has the counters that the next reading starts from.
	engines map[podDevice]map[string]usageapi.EngineUse
}

type holding struct{ gpu, namespace, claim string }

type podDevice struct{ podUID, address string }

type reading struct {
	millicores, mebibytes      float64
	timeUnknown, memoryUnknown bool
}

// Next returns the readings after a node's report. A claim is measured only if all of its pods are, in full.
func (r Readings) Next(report usageapi.Report, now time.Time) Readings {
	if now.Sub(report.Time) > maxScanAge {
		return Readings{}
	}
	next := Readings{report.Time, map[holding]reading{}, map[podDevice]map[string]usageapi.EngineUse{}}
	for _, use := range report.Uses {
		device := podDevice{use.PodUID, use.Address}
		next.engines[device] = use.Engines
		millicores, known := use.Millicores()
		if mean, counted := meanMillicores(r.engines[device], use.Engines, report.Time.Sub(r.scanned)); counted {
			millicores = mean
		}
		for i, claim := range use.Claims {
			key := holding{use.GPU, use.Namespace, claim}
			sum := next.claims[key]
			sum.timeUnknown = sum.timeUnknown || use.Partial || !known
			sum.memoryUnknown = sum.memoryUnknown || use.Partial || use.MemoryBytes == nil
			// A pod's use of a device cannot be told apart by claim.
			if i == 0 {
				sum.millicores += millicores
				if use.MemoryBytes != nil {
					sum.mebibytes += float64(*use.MemoryBytes) / (1 << 20)
				}
			}
			next.claims[key] = sum
		}
	}
	return next
}

// meanMillicores is that of the busiest class between two reports, so that work between them is not missed.
func meanMillicores(before, after map[string]usageapi.EngineUse, elapsed time.Duration) (mean float64, counted bool) {
	if len(before) == 0 || elapsed <= 0 {
		return 0, false
	}
	for class, engine := range after {
		seconds := engine.Seconds - before[class].Seconds
		// The plugin has restarted.
		if seconds < 0 {
			return 0, false
		}
		mean = max(mean, sriov.Millicores*seconds/elapsed.Seconds())
	}
	return mean, true
}

// beside returns one second of a booking, with its use.
func (r Readings) beside(booked v1alpha2.GpuTime, key holding) v1alpha2.NamespaceTime {
	second := v1alpha2.NamespaceTime{Booked: booked}
	use, listed := r.claims[key]
	if listed && !use.timeUnknown {
		second.Measured.MillicoreSeconds, second.Used.MillicoreSeconds = booked.MillicoreSeconds, int64(math.Round(min(use.millicores, sriov.Millicores)))
	}
	if listed && !use.memoryUnknown {
		second.Measured.MiBSeconds, second.Used.MiBSeconds = booked.MiBSeconds, int64(math.Round(min(use.mebibytes, maxMiB)))
	}
	return second
}
