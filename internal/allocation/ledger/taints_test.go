package ledger_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func TestWithReason(t *testing.T) {
	type taints = map[string]v1alpha2.TaintedGpu
	with := func(reasons ...string) taints {
		entry := v1alpha2.TaintedGpu{Reasons: map[string]bool{}}
		for _, reason := range reasons {
			entry.Reasons[reason] = true
		}
		return taints{"gpu": entry}
	}
	for name, c := range map[string]struct {
		before, want taints
		on           bool
	}{
		"the first makes an entry":             {nil, with("Hot"), true},
		"others stay":                          {with("Old"), with("Old", "Hot"), true},
		"an entry with none gets its own":      {with(), with("Tainted", "Hot"), true},
		"one of two goes alone":                {with("Old", "Hot"), with("Old"), false},
		"the last takes the entry along":       {with("Hot"), taints{}, false},
		"an entry with none outlasts a remove": {with(), with("Tainted"), false},
	} {
		t.Run(name, func(t *testing.T) {
			count := len(c.before["gpu"].Reasons)
			if diff := cmp.Diff(c.want, ledger.WithReason(c.before, "gpu", "Hot", c.on)); diff != "" {
				t.Error(diff)
			}
			if len(c.before["gpu"].Reasons) != count {
				t.Error("the input has changed")
			}
		})
	}
}
