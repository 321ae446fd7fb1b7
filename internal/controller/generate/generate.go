// Package generate holds what class and parameters share: who owns a generated object, and the Ready condition.
package generate

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/intelgpudra/intel-gpu-dra/internal/controller/reconciler"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const (
	// What the API server has refused waits for a change. It is tried once more soon, since admission
	// may learn of that change later than we do, and then rarely, for causes that we do not watch.
	secondTry = 2 * time.Second
	rareTry   = 10 * time.Minute
)

// NotReady is a cause that retrying will not fix. It becomes the Ready condition.
type NotReady struct{ Reason, Message string }

func (n *NotReady) Error() string { return n.Message }

// Meta names an object after its parameters, and has it deleted with them.
func Meta(owner metav1.Object, kind string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name: owner.GetName(), Namespace: owner.GetNamespace(),
		Labels: map[string]string{"app.kubernetes.io/managed-by": names.Controller},
		OwnerReferences: []metav1.OwnerReference{{
			APIVersion: v1alpha2.SchemeGroupVersion.String(), Kind: kind, Name: owner.GetName(), UID: owner.GetUID(), Controller: new(true),
		}},
	}
}

// IsFor reports whether object was generated for parameters of this kind and its own name.
// They may be earlier ones than today's, whose leftovers the garbage collector has yet to remove.
func IsFor(kind string, object metav1.Object) bool {
	owner := metav1.GetControllerOfNoCopy(object)
	return owner != nil && owner.APIVersion == v1alpha2.SchemeGroupVersion.String() && owner.Kind == kind && owner.Name == object.GetName()
}

// NameTaken is the outcome if someone else's object has the name.
func NameTaken(kind, name string) error {
	return &NotReady{v1alpha2.ReasonNameTaken, fmt.Sprintf("a %s named %s exists and was not generated from these parameters; delete it, or choose another name", kind, name)}
}

// IsRefusal reports whether the API server will refuse a write again, until something changes.
func IsRefusal(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}

// ExceedsQuota reports whether a quota has refused a write. Kubernetes gives a ResourceQuota's refusal no typed cause.
func ExceedsQuota(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota: ")
}

// Reporter keeps the conditions of one kind of parameters, and paces those that are refused.
type Reporter struct {
	clock    clock.PassiveClock
	events   record.EventRecorder
	refusals workqueue.TypedRateLimiter[reconcile.Request]
}

// NewReporter returns a reporter that knows of no refusal.
func NewReporter(clock clock.PassiveClock, events record.EventRecorder) Reporter {
	return Reporter{clock, events, workqueue.NewTypedItemFastSlowRateLimiter[reconcile.Request](secondTry, rareTry, 1)}
}

// Forget is for parameters that are gone, or whose refusal may have been fixed.
func (r Reporter) Forget(request reconcile.Request) { r.refusals.Forget(request) }

// Report turns the outcome of generating into conditions and, if Ready changes, an Event. It says when to try again.
func (r Reporter) Report(params client.Object, status v1alpha2.ParametersStatus, summary string, outcome error, save func(v1alpha2.ParametersStatus) error) (reconcile.Result, error) {
	if apierrors.HasStatusCause(outcome, corev1.NamespaceTerminatingCause) {
		// The parameters are about to go too.
		return reconcile.Result{}, nil
	} else if reconciler.IsConflict(outcome) {
		return reconcile.Result{}, outcome
	}
	ready := metav1.Condition{
		Type: v1alpha2.ConditionReady, Status: metav1.ConditionTrue, Reason: v1alpha2.ReasonGenerated, Message: summary,
		ObservedGeneration: params.GetGeneration(), LastTransitionTime: metav1.NewTime(r.clock.Now()),
	}
	exceeded, eventType := ready, corev1.EventTypeNormal
	if outcome != nil {
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, v1alpha2.ReasonWriteFailed, outcome.Error()
		eventType = corev1.EventTypeWarning
	}
	if cause, ok := errors.AsType[*NotReady](outcome); ok {
		ready.Reason, outcome = cause.Reason, nil
	}
	wanted := *status.DeepCopy()
	changed := meta.SetStatusCondition(&wanted.Conditions, ready)
	exceeded.Type, exceeded.Reason, exceeded.Message = v1alpha2.ConditionQuotaExceeded, v1alpha2.ConditionQuotaExceeded, ready.Message
	if ExceedsQuota(outcome) {
		meta.SetStatusCondition(&wanted.Conditions, exceeded)
	} else {
		meta.RemoveStatusCondition(&wanted.Conditions, exceeded.Type)
	}
	if !slices.Equal(status.Conditions, wanted.Conditions) {
		if err := client.IgnoreNotFound(save(wanted)); err != nil {
			return reconcile.Result{}, fmt.Errorf("update status: %w", err)
		}
	}
	if changed {
		r.events.Event(params, eventType, ready.Reason, ready.Message)
	}
	request := reconciler.Request(params.GetNamespace(), params.GetName())
	if IsRefusal(outcome) {
		return reconcile.Result{RequeueAfter: r.refusals.When(request)}, nil
	}
	r.Forget(request)
	return reconcile.Result{}, outcome
}
