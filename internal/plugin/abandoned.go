package plugin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
)

// sweepInterval is twice the time within which the kubelet unprepares a claim that it knows. Until then
// it would start a pod on the claim without asking.
const sweepInterval = 2 * time.Minute

// sweep has the claims that were found abandoned at some time.
type sweep struct {
	at        time.Time
	abandoned sets.Set[string]
}

// releaseAbandoned does what the kubelet never will. The scan waits for it, so it soon gives up on an
// API server that does not answer.
func (e *environment) releaseAbandoned(ctx context.Context, last *sweep) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if err := errors.Join(e.disownForgotten(ctx, last), e.dropAbandoned(ctx)); err != nil {
		klog.FromContext(ctx).Error(err, "Keeping claims that may have ended")
	}
}

// dropAbandoned releases the dormant claims that nobody has any more.
func (e *environment) dropAbandoned(ctx context.Context) (failures error) {
	for uid := range e.gpus.Report().Dormant {
		abandoned, err := e.isAbandoned(ctx, uid)
		if abandoned {
			e.orphans.forget(uid)
			err = e.gpus.Abandon(uid)
		}
		failures = errors.Join(failures, err)
	}
	return failures
}

// disownForgotten makes the claims dormant that two sweeps in a row find abandoned. The kubelet has lost
// its record of those.
func (e *environment) disownForgotten(ctx context.Context, last *sweep) (failures error) {
	if e.Clock.Since(last.at) < sweepInterval || !e.pods.synced() {
		return nil
	}
	live := sets.New[string]()
	pods, _ := e.pods.List(labels.Everything())
	for _, pod := range pods {
		if pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			live.Insert(string(pod.UID))
		}
	}
	found, report := sets.New[string](), e.gpus.Report()
	for uid := range report.Prepared {
		// This spares the API server nearly all claims.
		if report.Dormant.Has(uid) || slices.ContainsFunc(e.gpus.PodsOf(uid), live.Has) {
			continue
		}
		abandoned, err := e.isAbandoned(ctx, uid)
		if failures = errors.Join(failures, err); abandoned && last.abandoned.Has(uid) {
			e.gpus.Disown(uid)
		} else if abandoned {
			found.Insert(uid)
		}
	}
	*last = sweep{e.Clock.Now(), found}
	return failures
}

// isAbandoned reports whether a claim is no longer allocated here, and no pod that may have had it has
// a process.
func (e *environment) isAbandoned(ctx context.Context, uid string) (bool, error) {
	current, _ := e.read()
	// The controller keeps each prepared claim reserved, and names it if it has ever seen it.
	reservation, reserved := current.state.Spec.AllocatedClaims[uid]
	if !reserved {
		return false, nil
	}
	if reservation.Name != "" {
		claim, err := e.Clients.Core.ResourceV1().ResourceClaims(reservation.Namespace).Get(ctx, reservation.Name, metav1.GetOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return false, fmt.Errorf("get claim: %w", err)
		}
		// The kubelet will prepare a dormant claim anew, so another allocation does not keep this one.
		here, report := ledger.ClaimOn(e.NodeName, claim), e.gpus.Report()
		if here.UID == uid && len(here.Held)+len(here.Admin) > 0 && (!report.Dormant.Has(uid) || here.Matches(report.Prepared[uid])) {
			return false, nil
		}
	}
	err := e.checkEnded(ctx, uid)
	return err == nil, err
}
