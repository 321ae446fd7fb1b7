//go:build bench

package bench

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"slices"
	"testing"
	"text/tabwriter"
	"time"
)

// results is printed after all benchmarks.
var results []string

func TestMain(m *testing.M) {
	m.Run()
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "\nWHAT\tOURS\tBASELINE\tRATIO\tTARGET\tMET")
	for _, row := range results {
		_, _ = fmt.Fprintln(table, row)
	}
	_ = table.Flush()
}

// target is the zero value for a figure that is only shown.
type target struct{ atLeast, atMost float64 }

func atMost(limit float64) target  { return target{0, limit} }
func atLeast(limit float64) target { return target{limit, math.Inf(1)} }

// report adds a row. A baseline of NaN was not measured.
func report(what, unit string, ours, baseline float64, t target) {
	ratio, goal, met := ours/baseline, "-", "-"
	if t != (target{}) {
		goal, met = fmt.Sprintf("≤ %g", t.atMost), "no"
		if t.atLeast > 0 {
			goal = fmt.Sprintf("≥ %g", t.atLeast)
		}
		if math.IsNaN(ratio) {
			met = "unknown"
		} else if ratio >= t.atLeast && ratio <= t.atMost {
			met = "yes"
		}
	}
	row := fmt.Sprintf("%s\t%.5g %s\t%.5g %s\t%.3g\t%s\t%s", what, ours, unit, baseline, unit, ratio, goal, met)
	// A run that is cut short still shows what it has.
	fmt.Println(row)
	results = append(results, row)
}

// nearestRank returns a percentile of values that are not empty.
func nearestRank[T cmp.Ordered](values []T, p float64) T {
	return slices.Sorted(slices.Values(values))[int(math.Ceil(p/100*float64(len(values))))-1]
}

type samples []time.Duration

// percentile is in milliseconds.
func (s samples) percentile(p float64) float64 {
	if len(s) == 0 {
		return math.NaN()
	}
	return milliseconds(nearestRank(s, p))
}

func (s samples) median() float64 { return s.percentile(50) }

func (s samples) mean() (mean float64) {
	for _, sample := range s {
		mean += milliseconds(sample) / float64(len(s))
	}
	return mean
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
