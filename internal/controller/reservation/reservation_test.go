package reservation

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/apimachinery/pkg/util/sets"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func tainted(reasons ...string) v1alpha2.TaintedDevices {
	set := map[string]bool{}
	for _, reason := range reasons {
		set[reason] = true
	}
	return v1alpha2.TaintedDevices{"gpu": {Reasons: set}}
}

func TestWithHeldTaints(t *testing.T) {
	for name, c := range map[string]struct {
		taints v1alpha2.TaintedDevices
		held   sets.Set[string]
		want   v1alpha2.TaintedDevices
	}{
		"taints a held GPU":               {nil, sets.New("gpu"), tainted(names.ReasonHeld)},
		"adds to others' reasons":         {tainted("Hot"), sets.New("gpu"), tainted("Hot", names.ReasonHeld)},
		"lifts only its own reason":       {tainted("Hot", names.ReasonHeld), nil, tainted("Hot")},
		"drops the entry with its last":   {tainted(names.ReasonHeld), nil, nil},
		"keeps an admin's bare entry":     {tainted(), nil, tainted()},
		"does not take over a bare entry": {tainted(), sets.New("gpu"), tainted()},
	} {
		t.Run(name, func(t *testing.T) {
			cached := v1alpha2.GpuAllocationStateSpec{TaintedDevices: c.taints}
			before := cached.DeepCopy()
			assert.Equal(t, c.want, v1alpha2.TaintedDevices(withHeldTaints(c.taints, c.held)), cmpopts.EquateEmpty())
			assert.Equal(t, *before, cached)
		})
	}
}

func TestAGPUIsOverdueAfterBeingStrandedWithoutABreak(t *testing.T) {
	now := clocktesting.NewFakeClock(time.Unix(1, 0))
	r := &Reconciler{Clock: now, StrandedAfter: time.Minute}
	state, gpu := &v1alpha2.GpuAllocationState{}, sets.New("gpu")
	assert.Equal(t, 0, r.overdue("node", gpu, state).Len())
	now.Step(time.Minute - 1)
	assert.Equal(t, 0, r.overdue("node", gpu, state).Len())
	now.Step(1)
	assert.Equal(t, gpu, r.overdue("node", gpu, state))
	assert.Equal(t, 0, r.overdue("other", gpu, state).Len())

	assert.Equal(t, 0, r.overdue("node", nil, state).Len())
	assert.Equal(t, 0, r.overdue("node", gpu, state).Len())

	// A new leader does not lift its predecessor's taint while its own clock runs.
	state.Spec.TaintedDevices = tainted(names.ReasonHeld)
	assert.Equal(t, gpu, r.overdue("node", gpu, state))
}
