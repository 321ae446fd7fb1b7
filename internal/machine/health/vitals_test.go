package health

import (
	"testing"
	"time"

	"k8s.io/utils/ptr"
)

func TestPowerFollowsTheEnergyCounter(t *testing.T) {
	const unknown = -1
	var vitals Vitals
	for _, step := range []struct {
		milliseconds int64
		microjoules  *uint64
		watts        float64
	}{
		{0, new(uint64(5e6)), unknown}, {2000, new(uint64(85e6)), 40}, {2010, new(uint64(85e6)), 40}, {4000, new(uint64(285e6)), 100},
		{6000, new(uint64(1e6)), unknown}, {8000, nil, unknown}, {10000, new(uint64(9e6)), unknown},
	} {
		vitals = vitals.next(reading{microjoules: step.microjoules}, time.UnixMilli(step.milliseconds))
		if got := ptr.Deref(vitals.Watts, unknown); got != step.watts {
			t.Errorf("at %d ms the power is %g W, want %g", step.milliseconds, got, step.watts)
		}
	}
}
