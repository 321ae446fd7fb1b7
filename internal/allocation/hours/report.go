package hours

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

// By is what a report has a row for.
type By string

// The values of By.
const (
	ByNamespace By = "namespace"
	ByModel     By = "model"
	ByDay       By = "day"
)

// overdue is when the time since the last save is a gap, and no longer just unsaved.
const overdue = 2 * maxLag

// Query says what to report.
type Query struct {
	By By
	// First and Last are the starts of the first and the last day.
	First, Last time.Time
	// Namespace is empty for the whole fleet.
	Namespace string
}

// Report is the output of "kubectl gpu report". Its JSON form is public API.
type Report struct {
	By        By     `json:"by"`
	Namespace string `json:"namespace,omitempty"`
	// From and Until leave out the time before counting began, and what has yet to be saved.
	From  time.Time `json:"from,omitzero"`
	Until time.Time `json:"until,omitzero"`
	Rows  []Row     `json:"rows"`
	Total Row       `json:"total"`
	Gaps  []Gap     `json:"gaps"`
}

// Gap is the time of one day that was not counted.
type Gap struct {
	Day     string `json:"day"`
	Seconds int64  `json:"seconds"`
}

// Row is one namespace, model or day. A day on which nothing was counted has neither kind of hours.
type Row struct {
	Name           string `json:"name,omitempty"`
	GPUHours       *Hours `json:"gpuHours,omitempty"`
	MemoryGiBHours *Hours `json:"memoryGiBHours,omitempty"`
}

// Hours are those of GPUs, or of GiB of their memory.
type Hours struct {
	Booked float64 `json:"booked"`
	// Measured is the part of Booked whose use is known. Used is nil if none is.
	Measured float64  `json:"measured"`
	Used     *float64 `json:"used,omitempty"`
	// These three are the fleet's, and nil for a namespace.
	Idle        *float64 `json:"idle,omitempty"`
	Unavailable *float64 `json:"unavailable,omitempty"`
	Hardware    *float64 `json:"hardware,omitempty"`
}

// Summarize reports on the days that a query asks for. An earlier day among them shows that counting had begun.
func Summarize(days []v1alpha2.GpuDay, query Query, now time.Time) Report {
	report := Report{By: query.By, Namespace: query.Namespace, Rows: []Row{}, Gaps: []Gap{}}
	sums, counted, total := map[string]*sum{}, map[string]int64{}, sum{}
	sumOf := func(namespace, model, date string) *sum {
		name := query.By.pick(namespace, model, date)
		sums[name] = cmp.Or(sums[name], &sum{})
		return sums[name]
	}
	isFleet := query.Namespace == ""
	// Days that are due to be deleted would leave a gap that was none.
	query.First = latest(query.First, KeptSince(now))
	for _, day := range days {
		if start := DayOf(day.From.Time); start.Before(query.First) || start.After(query.Last) {
			continue
		}
		date := day.From.UTC().Format(time.DateOnly)
		counted[date] = day.CountedSeconds
		if query.By == ByDay {
			sumOf("", "", date)
		}
		for _, entry := range day.Namespaces {
			if isFleet || entry.Namespace == query.Namespace {
				AddNamespace(&sumOf(cmp.Or(entry.Namespace, Others), entry.Model, date).namespaces, 1, entry)
				AddNamespace(&total.namespaces, 1, entry)
			}
		}
		for _, entry := range day.Models {
			AddModel(&total.fleet, 1, entry)
			if isFleet && query.By != ByNamespace {
				AddModel(&sumOf("", entry.Model, date).fleet, 1, entry)
			}
		}
	}
	report.From, report.Until = query.period(days, now)
	for start := DayOf(report.From); start.Before(report.Until); start = start.Add(Day) {
		date := start.Format(time.DateOnly)
		if missing := secondsBetween(latest(start, report.From), earliest(start.Add(Day), report.Until)) - counted[date]; missing > 0 {
			report.Gaps = append(report.Gaps, Gap{date, missing})
		}
		if _, listed := sums[date]; query.By == ByDay && !listed {
			sums[date] = nil
		}
	}
	for _, name := range slices.SortedFunc(maps.Keys(sums), compareNames) {
		report.Rows = append(report.Rows, sums[name].row(name, isFleet && query.By != ByNamespace))
	}
	if len(counted) > 0 {
		report.Total = total.row("", isFleet)
	}
	return report
}

func (by By) pick(namespace, model, date string) string {
	switch by {
	case ByModel:
		return model
	case ByDay:
		return date
	default:
		return namespace
	}
}

// period returns the part of the query's days that should have been counted, or zeros.
func (q Query) period(days []v1alpha2.GpuDay, now time.Time) (from, until time.Time) {
	if len(days) == 0 {
		return from, until
	}
	from = days[0].From.Time
	for _, day := range days {
		from, until = earliest(from, day.From.Time), latest(until, day.Until.Time)
	}
	if now.Sub(until) > overdue {
		until = now.Truncate(time.Second)
	}
	if from, until = latest(from, q.First), earliest(until, q.Last.Add(Day)); !until.After(from) {
		return time.Time{}, time.Time{}
	}
	return from.UTC(), until.UTC()
}

type sum struct {
	namespaces v1alpha2.NamespaceTime
	fleet      v1alpha2.ModelTime
}

func (s *sum) row(name string, withFleet bool) Row {
	if s == nil {
		return Row{Name: name}
	}
	const hour = 3600
	return Row{
		Name:           name,
		GPUHours:       s.in(withFleet, func(t v1alpha2.GpuTime) float64 { return float64(t.MillicoreSeconds) / (sriov.Millicores * hour) }),
		MemoryGiBHours: s.in(withFleet, func(t v1alpha2.GpuTime) float64 { return float64(t.MiBSeconds) / (1024 * hour) }),
	}
}

func (s *sum) in(withFleet bool, unit func(v1alpha2.GpuTime) float64) *Hours {
	h := &Hours{Booked: unit(s.namespaces.Booked), Measured: unit(s.namespaces.Measured)}
	// An integrated GPU has no memory to book, and yet its pods use some.
	if used := unit(s.namespaces.Used); used > 0 || h.Measured > 0 {
		h.Used = &used
	}
	if withFleet {
		h.Idle, h.Unavailable, h.Hardware = new(unit(s.fleet.Idle)), new(unit(s.fleet.Unavailable)), new(unit(s.fleet.Hardware))
	}
	return h
}
