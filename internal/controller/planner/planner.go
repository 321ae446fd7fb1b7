// Package planner admits, places and preempts: it shows the cluster to the plan, and does what that says.
package planner

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	policyinformers "k8s.io/client-go/informers/policy/v1"
	resourceinformers "k8s.io/client-go/informers/resource/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/plan"
	"github.com/intelgpudra/intel-gpu-dra/internal/controller/catalog"
	"github.com/intelgpudra/intel-gpu-dra/internal/controller/eviction"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	gpuinformers "github.com/intelgpudra/intel-gpu-dra/pkg/generated/informers/externalversions/gpu/v1alpha2"
)

const (
	// passLimit is how long pods that are costly to plan may keep the others from being acted on.
	passLimit = 5 * time.Second
	// cachePoll is for a cache that is behind, and may catch up by a bookmark, which is no event.
	cachePoll = time.Second
)

// Reconciler has one request, which stands for all waiting pods. So it never runs twice at once.
type Reconciler struct {
	Clients kube.Clients
	Clock   clock.PassiveClock
	Events  record.EventRecorder
	Evictor eviction.Evictor
	Catalog *catalog.Catalog
	Metrics *Metrics
	// Namespace holds the GpuAllocationStates.
	Namespace string
	// Compacts lets pods be moved for one that waits.
	Compacts bool

	// Pods is the planner's own: it will hold a *plan.Pod for each that has not ended.
	Pods         cache.SharedIndexInformer
	Nodes        coreinformers.TypedNodeInformer
	VolumeClaims coreinformers.TypedPersistentVolumeClaimInformer
	Volumes      coreinformers.TypedPersistentVolumeInformer
	Budgets      policyinformers.TypedPodDisruptionBudgetInformer
	Classes      resourceinformers.TypedDeviceClassInformer
	// Claims has the index reconciler.ByNode.
	Claims resourceinformers.TypedResourceClaimInformer
	States gpuinformers.TypedGpuAllocationStateInformer
	Quotas gpuinformers.TypedGpuQuotaInformer

	planner    *plan.Planner
	taintRules taintRules
	changes    changes
	// seen is how far the planner has read, and states is what it was last told of each node.
	seen   versions
	states map[string]*v1alpha2.GpuAllocationState
	// listedStates is the version of the cache from which states was made.
	listedStates string

	// These have what was written, until the caches show it.
	writtenPods   map[types.UID]*plan.Pod
	writtenQuotas map[types.UID]*v1alpha2.GpuQuota
	writtenHolds  string
	evicted       map[types.UID]bool

	// failedPods has when a write that is still wanted last failed.
	failedPods map[types.UID]time.Time
	// refusedBorrowers has when a namespace's quota could not be made.
	refusedBorrowers map[string]time.Time
	// toldIdle has since when each pod that has been told is idle.
	toldIdle map[types.UID]time.Time
}

// Reconcile plans once.
func (r *Reconciler) Reconcile(ctx context.Context, _ reconcile.Request) (result reconcile.Result, err error) {
	if err := errors.Join(r.Catalog.Sync(ctx), r.taintRules.sync(ctx)); err != nil {
		return result, err
	}
	snapshot := r.observe()
	// Without its last hold in sight, the plan would look for other victims.
	if isOlder(r.seen.states, r.writtenHolds) {
		return reconcile.Result{RequeueAfter: cachePoll}, nil
	}
	bounded, cancel := context.WithTimeout(ctx, passLimit)
	defer cancel()
	planned := r.planner.Plan(bounded, snapshot)
	r.Metrics.planning.Observe(r.Clock.Since(snapshot.Now).Seconds())
	r.Metrics.countWaiting(planned.Pods)
	r.tellIdle(planned.Idle)

	borrowerErr := r.keepBorrowers(ctx, snapshot.Quotas, planned.Borrowers)
	// A pod is admitted before the scheduler gets it, or its first try would be refused.
	unsaved, quotaErr := r.writeQuotas(ctx, snapshot.Quotas, planned.Quotas)
	err = errors.Join(borrowerErr, quotaErr, r.writeHolds(ctx, planned.Holds), r.evict(ctx, planned.Evictions), r.writePods(ctx, planned.Pods, unsaved))
	if !planned.Again.IsZero() {
		result.RequeueAfter = max(time.Nanosecond, planned.Again.Sub(r.Clock.Now()))
	}
	if len(unsaved) > 0 && (result.RequeueAfter == 0 || result.RequeueAfter > cachePoll) {
		result.RequeueAfter = cachePoll
	}
	return result, err
}
