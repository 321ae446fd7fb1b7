package planner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/plan"
)

func (r *Reconciler) writeHolds(ctx context.Context, changes []plan.HoldChange) (err error) {
	for _, change := range changes {
		state, patchErr := r.Clients.SetHold(ctx, r.Namespace, change.Node, change.Pod, change.Hold)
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
		victims := slices.DeleteFunc(slices.Clone(eviction.Victims), func(victim plan.Victim) bool { listed[victim.UID] = true; return r.evicted[victim.UID] })
		eviction.Begun = eviction.Begun || len(victims) < len(eviction.Victims)
		if len(victims) == 0 {
			continue
		}
		refused, evictErr := r.evictFor(ctx, eviction, victims)
		if apierrors.IsTooManyRequests(evictErr) || apierrors.IsForbidden(evictErr) || apierrors.IsInternalError(evictErr) || apierrors.IsBadRequest(evictErr) {
			r.planner.Spare(refused, r.Clock.Now())
			if eviction.For != nil {
				r.Events.Eventf(eviction.For.Unscheduled, corev1.EventTypeWarning, "PreemptionRefused", "A pod on node %s cannot be evicted now; other victims are looked for", refused.Node)
			}
		}
		err = errors.Join(err, evictErr)
	}
	maps.DeleteFunc(r.evicted, func(uid types.UID, _ bool) bool { return !listed[uid] })
	return err
}

func (r *Reconciler) evictFor(ctx context.Context, eviction plan.Eviction, victims []plan.Victim) (refused *plan.Pod, _ error) {
	for _, victim := range victims {
		if err := r.Evictor.CheckAllowed(ctx, victim.Reference()); err != nil {
			return victim.Pod, err
		}
	}
	for i, victim := range victims {
		if err := r.Evictor.GiveWay(ctx, victim.Reference(), victim.Reason, whyEvicted(victim, eviction.For), r.Clock.Now()); err != nil {
			return victim.Pod, err
		}
		r.evicted[victim.UID] = true
		r.Metrics.victims.WithLabelValues(string(victim.Reason)).Inc()
		if i == 0 && !eviction.Begun && eviction.For != nil {
			r.Metrics.preemptions.Inc()
			r.Events.Event(eviction.For.Unscheduled, corev1.EventTypeNormal, "Preempting", whyPreempting(eviction))
		}
	}
	return nil, nil
}

// tellIdle tells a pod once for each time that it becomes idle.
func (r *Reconciler) tellIdle(pods []plan.IdlePod) {
	told := r.toldIdle
	r.toldIdle = map[types.UID]time.Time{}
	for _, pod := range pods {
		if r.toldIdle[pod.UID] = pod.Since; !told[pod.UID].Equal(pod.Since) {
			reference := &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
			r.Events.Event(reference, corev1.EventTypeWarning, "GPUIdle", whyIdle(pod))
		}
	}
}
