package pods

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const (
	// sweepInterval is twice the time within which the kubelet unprepares a claim that it knows. Until then
	// it would start a pod on the claim without asking.
	sweepInterval = 2 * time.Minute
	// sweepTimeout is for an API server that does not answer, since the scan waits for a sweep.
	sweepTimeout = 30 * time.Second
)

// Sweeper releases the claims that the kubelet never will.
type Sweeper struct {
	*Releaser
	Client   kubernetes.Interface
	NodeName string
	State    func() v1alpha2.GpuAllocationStateSpec

	// abandoned has the claims that were found abandoned at lastSweep.
	lastSweep time.Time
	abandoned sets.Set[string]
}

// ReleaseAbandoned only logs a failure. Calls must not overlap.
func (s *Sweeper) ReleaseAbandoned(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, sweepTimeout)
	defer cancel()
	if err := errors.Join(s.disownForgotten(ctx), s.dropAbandoned(ctx)); err != nil {
		klog.FromContext(ctx).Error(err, "Keeping claims that may have ended")
	}
}

// dropAbandoned releases the dormant claims that nobody has any more.
func (s *Sweeper) dropAbandoned(ctx context.Context) (failures error) {
	for uid := range s.Claims.Report().Dormant {
		abandoned, err := s.isAbandoned(ctx, uid)
		if abandoned {
			s.forget(uid)
			err = s.GPUs.ReleaseDormant(uid)
		}
		failures = errors.Join(failures, err)
	}
	return failures
}

// disownForgotten makes the claims dormant that two sweeps in a row find abandoned. The kubelet has lost
// its record of those.
func (s *Sweeper) disownForgotten(ctx context.Context) (failures error) {
	if s.Clock.Since(s.lastSweep) < sweepInterval || !s.Pods.synced() {
		return nil
	}
	live := sets.New[string]()
	for _, pod := range s.Pods.list() {
		if pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			live.Insert(string(pod.UID))
		}
	}
	found, report := sets.New[string](), s.Claims.Report()
	for uid := range report.Prepared {
		// This spares the API server nearly all claims.
		if report.Dormant.Has(uid) || slices.ContainsFunc(s.GPUs.PodsOf(uid), live.Has) {
			continue
		}
		abandoned, err := s.isAbandoned(ctx, uid)
		failures = errors.Join(failures, err)
		if abandoned && s.abandoned.Has(uid) {
			s.GPUs.MarkDormant(uid)
		} else if abandoned {
			found.Insert(uid)
		}
	}
	s.lastSweep, s.abandoned = s.Clock.Now(), found
	return failures
}

// isAbandoned reports whether a claim is no longer allocated here, and no pod that may have had it has
// a process.
func (s *Sweeper) isAbandoned(ctx context.Context, uid string) (bool, error) {
	// The controller keeps each prepared claim reserved, and names it if it has ever seen it.
	reservation, reserved := s.State().AllocatedClaims[uid]
	if !reserved {
		return false, nil
	}
	if reservation.Name != "" {
		claim, err := s.Client.ResourceV1().ResourceClaims(reservation.Namespace).Get(ctx, reservation.Name, metav1.GetOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return false, fmt.Errorf("get claim: %w", err)
		}
		// The kubelet will prepare a dormant claim anew, so another allocation does not keep this one.
		here, report := ledger.ClaimOn(s.NodeName, claim), s.Claims.Report()
		if here.UID == uid && len(here.Held)+len(here.Admin) > 0 && (!report.Dormant.Has(uid) || here.Matches(report.Prepared[uid])) {
			return false, nil
		}
	}
	err := s.checkEnded(ctx, uid)
	return err == nil, err
}
