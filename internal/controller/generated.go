package controller

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// notReady is a cause that retrying will not cure. It becomes the Ready condition.
type notReady struct{ reason, message string }

func (n *notReady) Error() string { return n.message }

// generatedMeta names an object after its parameters, and has it deleted with them.
func generatedMeta(owner metav1.Object, kind string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name: owner.GetName(), Namespace: owner.GetNamespace(),
		Labels: map[string]string{"app.kubernetes.io/managed-by": name},
		OwnerReferences: []metav1.OwnerReference{{
			APIVersion: v1alpha2.SchemeGroupVersion.String(), Kind: kind, Name: owner.GetName(), UID: owner.GetUID(), Controller: new(true),
		}},
	}
}

// generatedFor reports whether object was generated for parameters of this kind and its own name.
// They may be earlier ones than today's, whose leftovers the garbage collector has yet to remove.
func generatedFor(kind string, object metav1.Object) bool {
	owner := metav1.GetControllerOfNoCopy(object)
	return owner != nil && owner.APIVersion == v1alpha2.SchemeGroupVersion.String() && owner.Kind == kind && owner.Name == object.GetName()
}

func nameTaken(kind, name string) error {
	return &notReady{v1alpha2.ReasonNameTaken, fmt.Sprintf("a %s named %s exists and was not generated from these parameters; delete it, or choose another name", kind, name)}
}

// exactly makes a deletion fail if the object has changed since it was looked at.
func exactly(object metav1.Object) metav1.DeleteOptions {
	return metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())}}
}

type parameters interface {
	metav1.Object
	runtime.Object
}

func isRefusal(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}

// hasReason reports whether the present generation of some parameters has one of these reasons for Ready.
func hasReason(params *v1alpha2.GpuClaimParameters, reasons ...string) bool {
	ready := meta.FindStatusCondition(params.Status.Conditions, v1alpha2.ConditionReady)
	return ready != nil && ready.ObservedGeneration == params.Generation && slices.Contains(reasons, ready.Reason)
}

// conclude turns the outcome of generating into the Ready condition and, if that changes, an Event.
// It returns the error to retry on, if any.
func (e environment) conclude(object parameters, status v1alpha2.ParametersStatus, summary string, outcome error, save func(v1alpha2.ParametersStatus) error) error {
	if isStale(outcome) {
		return outcome
	}
	ready := metav1.Condition{
		Type: v1alpha2.ConditionReady, Status: metav1.ConditionTrue, Reason: v1alpha2.ReasonGenerated, Message: summary,
		ObservedGeneration: object.GetGeneration(), LastTransitionTime: metav1.NewTime(e.Clock.Now()),
	}
	eventType := corev1.EventTypeNormal
	if outcome != nil {
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, v1alpha2.ReasonWriteFailed, outcome.Error()
		eventType = corev1.EventTypeWarning
	}
	if cause, ok := errors.AsType[*notReady](outcome); ok {
		ready.Reason, outcome = cause.reason, nil
	} else if isRefusal(outcome) {
		outcome = errRefused
	}
	status.Conditions = slices.Clone(status.Conditions)
	if !meta.SetStatusCondition(&status.Conditions, ready) {
		return outcome
	}
	if err := save(status); err != nil {
		return fmt.Errorf("update status: %w", err)
	}
	e.events.Event(object, eventType, ready.Reason, ready.Message)
	return outcome
}
