package planner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/plan"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// writeHolds patches only each hold's own key, so that it is never in conflict with a reservation.
func (r *Reconciler) writeHolds(ctx context.Context, changes []plan.HoldChange) (err error) {
	for _, change := range changes {
		hold, _ := json.Marshal(change.Hold) // API types always encode.
		if change.Hold != nil && len(change.Hold.GPUs) == 0 {
			hold = []byte(`{"gpus":null}`)
		}
		patch := fmt.Appendf(nil, `{"spec":{"holds":{%q:%s}}}`, change.Pod, hold)
		state, patchErr := r.Clients.GPU.GpuV1alpha2().GpuAllocationStates(r.Namespace).Patch(ctx, change.Node, types.MergePatchType, patch, metav1.PatchOptions{})
		if patchErr == nil {
			r.writtenHolds = newer(r.writtenHolds, state.ResourceVersion)
		} else if !apierrors.IsNotFound(patchErr) {
			err = errors.Join(err, fmt.Errorf("write a hold on node %s: %w", change.Node, patchErr))
		}
	}
	return err
}

// evict takes no victim of a pod unless the API server would let it take all.
func (r *Reconciler) evict(ctx context.Context, evictions []plan.Eviction) (err error) {
	listed := map[types.UID]bool{}
	for _, eviction := range evictions {
		victims := slices.DeleteFunc(eviction.Victims, func(victim *plan.Pod) bool { listed[victim.UID] = true; return r.evicted[victim.UID] })
		eviction.Begun = eviction.Begun || len(victims) < len(eviction.Victims)
		if len(victims) == 0 {
			continue
		}
		refused, evictErr := r.evictFor(ctx, eviction, victims)
		if apierrors.IsTooManyRequests(evictErr) || apierrors.IsForbidden(evictErr) || apierrors.IsInternalError(evictErr) || apierrors.IsBadRequest(evictErr) {
			r.planner.Spare(refused, r.Clock.Now())
			r.Events.Eventf(eviction.For.Unscheduled, corev1.EventTypeWarning, "PreemptionRefused", "A pod on node %s cannot be evicted now; other victims are looked for", refused.Node)
		}
		err = errors.Join(err, evictErr)
	}
	maps.DeleteFunc(r.evicted, func(uid types.UID, _ bool) bool { return !listed[uid] })
	return err
}

func (r *Reconciler) evictFor(ctx context.Context, eviction plan.Eviction, victims []*plan.Pod) (refused *plan.Pod, _ error) {
	for _, victim := range victims {
		if err := r.Evictor.CheckAllowed(ctx, referenceTo(victim)); err != nil {
			return victim, err
		}
	}
	winner := eviction.For
	for i, victim := range victims {
		// A tenant is not told another's names.
		why := fmt.Sprintf("its priority is %d, and a pod of priority %d needs its room", victim.Priority, winner.Priority)
		if victim.Namespace == winner.Namespace {
			why = fmt.Sprintf("its priority is %d, and pod %s of priority %d needs its room", victim.Priority, winner.Name, winner.Priority)
		}
		if err := r.Evictor.Preempted(ctx, referenceTo(victim), why, r.Clock.Now()); err != nil {
			return victim, err
		}
		r.evicted[victim.UID] = true
		r.Metrics.victims.Inc()
		if i == 0 && !eviction.Begun {
			r.Metrics.preemptions.Inc()
			r.Events.Eventf(winner.Unscheduled, corev1.EventTypeNormal, "Preempting",
				"No GPU or quota is free for it, so %d of the pods with a priority below %d are evicted; node %s holds the room", len(victims), winner.Priority, eviction.Node)
		}
	}
	return nil, nil
}

func referenceTo(pod *plan.Pod) v1alpha2.PodReference {
	return v1alpha2.PodReference{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
}
