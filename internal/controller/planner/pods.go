package planner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/plan"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/quota"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const (
	writers = 16
	// openNodes is how many nodes get pods at once. With few, each node's come close together and share a reservation's write.
	openNodes = 4
	// maxUnplaced keeps a burst of pods that have to wait from holding up one that need not.
	maxUnplaced = 128
)

// podChange is what has to be written of a decision.
type podChange struct {
	plan.Decision
	// status is nil if that stays as it is.
	status *corev1apply.PodStatusApplyConfiguration
	ungate bool
}

func changeFor(decision plan.Decision, now metav1.Time) podChange {
	pod, status := decision.Pod, corev1apply.PodStatus()
	// Once the scheduler has the pod, a nomination that is there may be its own.
	if nominated := pod.Unscheduled.Status.NominatedNodeName; nominated != decision.Node && (pod.IsGated() || nominated == "" || decision.Withdraw) {
		status.WithNominatedNodeName(decision.Node)
	}
	condition := corev1apply.PodCondition().WithType(quota.ConditionRoom).WithMessage(decision.OverQuota).WithLastTransitionTime(now)
	switch waits := pod.Condition(quota.ConditionRoom).Status == corev1.ConditionFalse; {
	case !waits && decision.OverQuota != "":
		status.WithConditions(condition.WithStatus(corev1.ConditionFalse).WithReason(v1alpha2.ConditionQuotaExceeded))
	case waits && decision.OverQuota == "":
		status.WithConditions(condition.WithStatus(corev1.ConditionTrue).WithReason(""))
	}
	if decision.ReplacesIdle && pod.Condition(plan.ConditionReplacesIdle).Status != corev1.ConditionTrue {
		status.WithConditions(corev1apply.PodCondition().WithType(plan.ConditionReplacesIdle).WithStatus(corev1.ConditionTrue).WithLastTransitionTime(now))
	}
	if status.NominatedNodeName == nil && status.Conditions == nil {
		status = nil
	}
	return podChange{decision, status, pod.IsGated() && !decision.KeepGate}
}

// writePods leaves some for the passes that its own writes bring about.
func (r *Reconciler) writePods(ctx context.Context, decisions []plan.Decision, unsaved sets.Set[string]) error {
	var changes []podChange
	failed := r.failedPods
	r.failedPods = map[types.UID]time.Time{}
	for _, decision := range decisions {
		change := changeFor(decision, metav1.NewTime(r.Clock.Now()))
		if change.status == nil && !change.ungate || unsaved.Has(decision.Pod.Namespace) {
			continue
		}
		if when, known := failed[change.Pod.UID]; known {
			r.failedPods[change.Pod.UID] = when
		}
		changes = append(changes, change)
	}
	byNode, rest := arrange(changes, failed)
	return errors.Join(r.writeInOrder(ctx, byNode, openNodes), r.writeInOrder(ctx, slices.Collect(slices.Chunk(rest, 1)), writers))
}

// arrange hands each node's pods to the scheduler in the order in which they were planned, and those with no node
// last, so that they take no room that is planned for another. Writes that have failed are tried a few at a time
// and in turn: a tenant's own admission can refuse them for good.
func arrange(changes []podChange, failed map[types.UID]time.Time) (byNode [][]podChange, rest []podChange) {
	var retries []podChange
	for _, change := range changes {
		switch i := slices.IndexFunc(byNode, func(changes []podChange) bool { return changes[0].Node == change.Node }); {
		case !failed[change.Pod.UID].IsZero():
			retries = append(retries, change)
		case i >= 0:
			byNode[i] = append(byNode[i], change)
		case change.Node != "":
			byNode = append(byNode, []podChange{change})
		case len(rest) < maxUnplaced:
			rest = append(rest, change)
		}
	}
	slices.SortStableFunc(retries, func(a, b podChange) int { return failed[a.Pod.UID].Compare(failed[b.Pod.UID]) })
	return byNode, slices.Concat(retries[:min(writers, len(retries))], rest)
}

// writeInOrder goes on past a pod that cannot be written.
func (r *Reconciler) writeInOrder(ctx context.Context, sequences [][]podChange, atOnce int) error {
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(atOnce)
	for _, changes := range sequences {
		group.Go(func() (err error) {
			for _, change := range changes {
				written, writeErr := r.writePod(ctx, change)
				mu.Lock()
				if writeErr == nil {
					r.writtenPods[written.UID] = plan.NewPod(written)
				} else if !apierrors.IsNotFound(writeErr) {
					r.failedPods[change.Pod.UID] = r.Clock.Now()
					err = errors.Join(err, fmt.Errorf("update pod %s/%s: %w", change.Pod.Namespace, change.Pod.Name, writeErr))
				}
				mu.Unlock()
			}
			return err
		})
	}
	return group.Wait()
}

func (r *Reconciler) writePod(ctx context.Context, change podChange) (pod *corev1.Pod, err error) {
	pod = change.Pod.Unscheduled
	if change.status != nil {
		patch := corev1apply.Pod(pod.Name, pod.Namespace).WithUID(pod.UID).WithStatus(change.status)
		if !change.Pod.IsGated() {
			// The scheduler may be binding it.
			patch.WithResourceVersion(pod.ResourceVersion)
		}
		encoded, _ := json.Marshal(patch) // API types always encode.
		if pod, err = r.Clients.Core.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, encoded, metav1.PatchOptions{}, "status"); err != nil {
			return nil, err
		}
		if change.OverQuota != "" && change.Pod.Condition(quota.ConditionRoom).Status != corev1.ConditionFalse {
			r.Events.Event(pod, corev1.EventTypeWarning, v1alpha2.ConditionQuotaExceeded, change.OverQuota)
		}
	}
	if !change.ungate {
		return pod, nil
	}
	if pod, err = r.Clients.LiftGate(ctx, pod); err == nil {
		r.Metrics.countUngated(change.Node != "")
	}
	return pod, err
}
