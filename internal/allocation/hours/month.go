package hours

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const (
	// keptMonths are kept in full, beside the present one.
	keptMonths = 13
	// maxLag is how far the view of a namespace that books nothing may fall behind, which spares most of its writes.
	maxLag = time.Hour
)

// MonthOf names a moment's month. The names sort by time.
func MonthOf(moment time.Time) string { return moment.UTC().Format("2006-01") }

// KeptSince returns the first day that is kept.
func KeptSince(now time.Time) time.Time {
	year, month, _ := now.UTC().Date()
	return time.Date(year, month-keptMonths, 1, 0, 0, 0, 0, time.UTC)
}

// KeptMonths names the months that are kept, from the oldest to the present one.
func KeptMonths(now time.Time) (months []string) {
	for i := range keptMonths + 1 {
		months = append(months, MonthOf(KeptSince(now).AddDate(0, i, 0)))
	}
	return months
}

// Month has the days of one month, by namespace.
type Month struct {
	days []v1alpha2.GpuDay
	// entries is by the namespace's UID, and then as days.
	entries map[types.UID][][]v1alpha2.NamespaceTime
}

// NewMonth takes the reports of one month, in order.
func NewMonth(reports []v1alpha2.ClusterGpuReport) Month {
	m := Month{entries: map[types.UID][][]v1alpha2.NamespaceTime{}}
	for i, report := range reports {
		day := report.Day
		for _, entry := range day.Namespaces {
			uid := entry.UID
			if m.entries[uid] == nil {
				m.entries[uid] = make([][]v1alpha2.NamespaceTime, len(reports))
			}
			entry.Namespace, entry.UID = "", ""
			m.entries[uid][i] = append(m.entries[uid][i], entry)
		}
		day.GpuTotals = v1alpha2.GpuTotals{}
		m.days = append(m.days, day)
	}
	return m
}

// Has reports whether a namespace has booked anything.
func (m Month) Has(namespace types.UID) bool { return m.entries[namespace] != nil }

// View returns what a namespace may see: when time was counted, and its own part. An earlier namespace of the same
// name had another UID, and may have been another team's.
func (m Month) View(namespace types.UID) []v1alpha2.GpuDay {
	days := slices.Clone(m.days)
	for i, entries := range m.entries[namespace] {
		days[i].Namespaces = entries
	}
	return days
}

// IsCurrent reports whether a stored view is as wanted. Unless it has to be exact, it may lack a last while in which
// the namespace booked nothing.
func IsCurrent(stored, wanted []v1alpha2.GpuDay, exact bool) bool {
	if last := len(wanted) - 1; !exact && last >= 0 && len(stored) == len(wanted) && wanted[last].Until.Sub(stored[last].Until.Time) < maxLag {
		wanted = slices.Clone(wanted)
		wanted[last].Until, wanted[last].CountedSeconds = stored[last].Until, stored[last].CountedSeconds
	}
	return equality.Semantic.DeepEqual(stored, wanted)
}
