package controller

import (
	"errors"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func TestConclude(t *testing.T) {
	refused, conflict := errors.New("refused"), apierrors.NewConflict(v1alpha2.Resource("x"), "x", errStale)
	for name, c := range map[string]struct {
		outcome, wantRetry error
		wantEvents         []string
	}{
		"success is said once":                    {nil, nil, []string{"Normal Generated summary"}},
		"a lasting cause is said and not retried": {&notReady{v1alpha2.ReasonInvalid, "why"}, nil, []string{"Warning Invalid why"}},
		"a failed write is said and retried":      {refused, refused, []string{"Warning WriteFailed refused"}},
		"a refusal is said, and waits":            {apierrors.NewBadRequest("no"), errRefused, []string{"Warning WriteFailed no"}},
		"an old cache is retried in silence":      {conflict, conflict, nil},
	} {
		t.Run(name, func(t *testing.T) {
			recorder := record.NewFakeRecorder(2)
			env, params, saves := environment{Config: Config{Clock: clock.RealClock{}}, events: recorder}, &v1alpha2.GpuClaimParameters{}, 0
			for range 2 {
				err := env.conclude(params, params.Status, "summary", c.outcome, func(status v1alpha2.ParametersStatus) error {
					params.Status, saves = status, saves+1
					return nil
				})
				assert.Equal(t, true, errors.Is(err, c.wantRetry))
			}
			close(recorder.Events)
			var events []string
			for event := range recorder.Events {
				events = append(events, event)
			}
			assert.Equal(t, c.wantEvents, events)
			assert.Equal(t, len(c.wantEvents), saves)
		})
	}
}
