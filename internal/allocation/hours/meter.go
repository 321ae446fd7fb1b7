package hours

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const (
	// Day is the length of each day in UTC.
	Day = 24 * time.Hour
	// maxStep is the longest time for which a sample is taken to hold. After a longer one, as when the machine was
	// suspended, nobody knows who had the GPUs.
	maxStep = time.Minute
	// maxUnsaved bounds the memory while saving fails. Older spans become a gap.
	maxUnsaved = 240
)

// DayOf returns the start of a moment's day.
func DayOf(moment time.Time) time.Time { return moment.UTC().Truncate(Day) }

// span is whole seconds within one day, of which each had the same totals.
type span struct {
	from, until time.Time
	second      v1alpha2.GpuTotals
}

// Meter keeps the time that has not been saved yet. The zero value has none.
type Meter struct {
	last    time.Time
	second  v1alpha2.GpuTotals
	unsaved []span
}

// Note takes a sample, which holds until the next. It returns the one before, and for how many seconds that counts.
func (m *Meter) Note(now time.Time, second v1alpha2.GpuTotals) (before v1alpha2.GpuTotals, seconds int64) {
	// This also drops the monotonic clock, which stands still while a machine is suspended.
	now = now.UTC().Truncate(time.Second)
	from, before := m.last, m.second
	m.last, m.second = now, second
	if !now.After(from) || now.Sub(from) > maxStep {
		return before, 0
	}
	seconds = secondsBetween(from, now)
	if midnight := DayOf(now); from.Before(midnight) && now.After(midnight) {
		m.unsaved, from = append(m.unsaved, span{from, midnight, before}), midnight
	}
	m.unsaved = append(m.unsaved, span{from, now, before})
	m.unsaved = slices.Delete(m.unsaved, 0, max(0, len(m.unsaved)-maxUnsaved))
	return before, seconds
}

// Unsaved returns the days that have time to be saved.
func (m *Meter) Unsaved() (days []time.Time) {
	for _, s := range m.unsaved {
		if day := DayOf(s.from); !slices.ContainsFunc(days, day.Equal) {
			days = append(days, day)
		}
	}
	return days
}

// AddTo returns a stored day with the unsaved time that lies after its Until. So if it is written over the version
// that was read, no second counts twice: not after a write whose answer was lost, and not beside another leader.
func (m *Meter) AddTo(day time.Time, stored v1alpha2.GpuDay) v1alpha2.GpuDay {
	sum := newTally()
	sum.add(1, stored.GpuTotals)
	for _, s := range m.unsaved {
		from := latest(s.from, stored.Until.Time)
		if !DayOf(s.from).Equal(day) || !s.until.After(from) {
			continue
		}
		if stored.From.IsZero() {
			stored.From = metav1.NewTime(from)
		}
		seconds := secondsBetween(from, s.until)
		sum.add(seconds, s.second)
		stored.Until, stored.CountedSeconds = metav1.NewTime(s.until), stored.CountedSeconds+seconds
	}
	stored.GpuTotals = sum.totals()
	return stored
}

// Saved forgets a day's unsaved time.
func (m *Meter) Saved(day time.Time) {
	m.unsaved = slices.DeleteFunc(m.unsaved, func(s span) bool { return DayOf(s.from).Equal(day) })
}

func secondsBetween(from, until time.Time) int64 { return until.Unix() - from.Unix() }

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func earliest(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
