package hours

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func TestThirteenFullMonthsAreKept(t *testing.T) {
	months := KeptMonths(time.Date(2026, 3, 31, 23, 30, 0, 0, time.FixedZone("west", -3600)))
	assert.Equal(t, 14, len(months))
	assert.Equal(t, []string{"2025-03", "2025-04", "2026-04"}, []string{months[0], months[1], months[13]})
}

func countedFor(length time.Duration, entries ...v1alpha2.NamespaceTime) v1alpha2.GpuDay {
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	return v1alpha2.GpuDay{
		From: metav1.NewTime(start), Until: metav1.NewTime(start.Add(length)), CountedSeconds: int64(length.Seconds()), GpuTotals: v1alpha2.GpuTotals{Namespaces: entries},
	}
}

func TestAViewHasNothingOfOthers(t *testing.T) {
	day := countedFor(time.Hour,
		v1alpha2.NamespaceTime{Namespace: "ml", UID: "first", Model: model, Booked: amount(1, 1)},
		v1alpha2.NamespaceTime{Namespace: "ml", UID: "second", Model: model, Booked: amount(2, 2)})
	day.Models = []v1alpha2.ModelTime{{Model: model}}
	month := NewMonth([]v1alpha2.ClusterGpuReport{{Day: day}})
	assert.Equal(t, []v1alpha2.GpuDay{countedFor(time.Hour, v1alpha2.NamespaceTime{Model: model, Booked: amount(2, 2)})}, month.View("second"))
	assert.Equal(t, []v1alpha2.GpuDay{countedFor(time.Hour)}, month.View("third"))
	assert.Equal(t, []bool{true, false}, []bool{month.Has("first"), month.Has("third")})
}

func TestAViewThatOnlyAgesIsWrittenHourly(t *testing.T) {
	stored := []v1alpha2.GpuDay{countedFor(time.Hour)}
	for sentence, c := range map[string]struct {
		wanted      v1alpha2.GpuDay
		exact, want bool
	}{
		"the same":           {countedFor(time.Hour), true, true},
		"a little later":     {countedFor(time.Hour + time.Minute), false, true},
		"if it has to be":    {countedFor(time.Hour + time.Minute), true, false},
		"an hour later":      {countedFor(2 * time.Hour), false, false},
		"with a new booking": {countedFor(time.Hour+time.Minute, v1alpha2.NamespaceTime{Model: model}), false, false},
	} {
		t.Run(sentence, func(t *testing.T) { assert.Equal(t, c.want, IsCurrent(stored, []v1alpha2.GpuDay{c.wanted}, c.exact)) })
	}
}
