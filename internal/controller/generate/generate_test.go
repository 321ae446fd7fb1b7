package generate

import (
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/controller/reconciler"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func TestReport(t *testing.T) {
	failed, conflict := errors.New("failed"), apierrors.NewConflict(v1alpha2.Resource("x"), "x", errors.New("changed"))
	forbidden := func(message string, cause metav1.CauseType) error {
		return &apierrors.StatusError{ErrStatus: metav1.Status{
			Reason: metav1.StatusReasonForbidden, Message: message, Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: cause}}},
		}}
	}
	for name, c := range map[string]struct {
		outcome, wantErr error
		wantEvents       []string
		wantWait         time.Duration
		wantExceeded     bool
	}{
		"success is said once":                    {wantEvents: []string{"Normal Generated summary"}},
		"a lasting cause is said and not retried": {outcome: &NotReady{v1alpha2.ReasonInvalid, "why"}, wantEvents: []string{"Warning Invalid why"}},
		"a failed write is said and retried":      {outcome: failed, wantErr: failed, wantEvents: []string{"Warning WriteFailed failed"}},
		"a refusal is said, and waits":            {outcome: apierrors.NewBadRequest("no"), wantEvents: []string{"Warning WriteFailed no"}, wantWait: rareTry},
		"a quota's refusal has a condition":       {outcome: forbidden("exceeded quota: q", ""), wantEvents: []string{"Warning WriteFailed exceeded quota: q"}, wantWait: rareTry, wantExceeded: true},
		"a conflict is retried in silence":        {outcome: conflict, wantErr: conflict},
		"a namespace that ends is left alone":     {outcome: forbidden("no", corev1.NamespaceTerminatingCause)},
	} {
		t.Run(name, func(t *testing.T) {
			recorder := record.NewFakeRecorder(2)
			reporter, params, saves := NewReporter(clock.RealClock{}, recorder), &v1alpha2.GpuClaimParameters{}, 0
			for _, wantWait := range []time.Duration{min(secondTry, c.wantWait), c.wantWait} {
				result, err := reporter.Report(params, params.Status, "summary", c.outcome, func(status v1alpha2.ParametersStatus) error {
					params.Status, saves = status, saves+1
					return nil
				})
				assert.Equal(t, true, errors.Is(err, c.wantErr))
				assert.Equal(t, reconcile.Result{RequeueAfter: wantWait}, result)
			}
			close(recorder.Events)
			var events []string
			for event := range recorder.Events {
				events = append(events, event)
			}
			assert.Equal(t, c.wantEvents, events)
			assert.Equal(t, len(c.wantEvents), saves)
			assert.Equal(t, c.wantExceeded, meta.IsStatusConditionTrue(params.Status.Conditions, v1alpha2.ConditionQuotaExceeded))
		})
	}
}

func TestWhatIsRefusedIsTriedSoonAgainAfterAChange(t *testing.T) {
	reporter, params := NewReporter(clock.RealClock{}, &record.FakeRecorder{}), &v1alpha2.GpuClaimParameters{ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "gpu"}}
	for range 2 {
		for _, want := range []time.Duration{secondTry, rareTry, rareTry} {
			result, err := reporter.Report(params, params.Status, "", apierrors.NewBadRequest("no"), func(v1alpha2.ParametersStatus) error { return nil })
			assert.NoError(t, err)
			assert.Equal(t, want, result.RequeueAfter)
		}
		reporter.Forget(reconciler.Request("ml", "gpu"))
	}
}
