// Package reservation keeps each node's GpuAllocationState in step with the claims that are allocated there.
package reservation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	resourceinformers "k8s.io/client-go/informers/resource/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/compile"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/quota"
	"github.com/intelgpudra/intel-gpu-dra/internal/controller/eviction"
	"github.com/intelgpudra/intel-gpu-dra/internal/controller/reconciler"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/metrics"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	gpuinformers "github.com/intelgpudra/intel-gpu-dra/pkg/generated/informers/externalversions/gpu/v1alpha2"
)

const (
	// faultPoll is how often a node with stranded GPUs or failed claims is looked at: time passes,
	// and the pods that may need evicting are not watched.
	faultPoll = time.Second
	// lostPoll finds the pods of lost claims whose status came late. It is slow, because a claim
	// whose pods are all spared can stay listed for as long as it lives.
	lostPoll = 5 * time.Second
)

// Reconciler reconciles nodes, by the name of their GpuAllocationState.
type Reconciler struct {
	Clients    kube.Clients
	Clock      clock.PassiveClock
	Events     record.EventRecorder
	Operations metrics.Operations
	Evictor    eviction.Evictor
	// Namespace holds the GpuAllocationStates.
	Namespace string
	// StrandedAfter is how long a GPU may stay held with no allocation before it is tainted.
	StrandedAfter time.Duration

	States  gpuinformers.TypedGpuAllocationStateInformer
	Quotas  gpuinformers.TypedGpuQuotaInformer
	Classes resourceinformers.TypedDeviceClassInformer
	Claims  resourceinformers.TypedResourceClaimInformer

	// stranded has since when each GPU is, and waiting is by claim UID.
	stranded perNode[time.Time]
	waiting  perNode[wait]
	pace     pace
}

// Setup adds the reconciler and its watches.
func (r *Reconciler) Setup(set *reconciler.Set) error {
	claims := r.Claims.TypedInformer()
	return errors.Join(
		claims.AddTypedIndexers(resourceinformers.ResourceClaimIndexers{
			reconciler.ByNode: func(claim *resourceapi.ResourceClaim) ([]string, error) { return ledger.NodesOf(claim), nil },
		}),
		set.Add("reservation", r, controller.Options{},
			reconciler.WatchByName(r.States.TypedInformer()),
			reconciler.Watch(claims, func(claim *resourceapi.ResourceClaim) []reconcile.Request { return r.requests(ledger.NodesOf(claim)) }),
			reconciler.Watch(r.Quotas.TypedInformer(), func(object *v1alpha2.GpuQuota) (requests []reconcile.Request) {
				for _, id := range object.Status.AdmittedAllocations {
					requests = append(requests, reconciler.Request(r.Namespace, quota.NodeOf(id)))
				}
				return requests
			}),
			// A quota that goes may have kept claims waiting on any node.
			reconciler.Watch(r.Quotas.TypedInformer(), func(*v1alpha2.GpuQuota) []reconcile.Request {
				return r.requests(claims.GetIndexer().ListIndexFuncValues(reconciler.ByNode))
			}, func(_, _ *v1alpha2.GpuQuota) bool { return false }),
			reconciler.Watch(r.Classes.TypedInformer(), func(class *resourceapi.DeviceClass) []reconcile.Request {
				if !metav1.HasAnnotation(class.ObjectMeta, names.NamespacesAnnotation) {
					return nil
				}
				return r.requests(claims.GetIndexer().ListIndexFuncValues(reconciler.ByNode))
			}),
		),
	)
}

func (r *Reconciler) requests(nodes []string) (requests []reconcile.Request) {
	for _, node := range nodes {
		requests = append(requests, reconciler.Request(r.Namespace, node))
	}
	return requests
}

// checkQuotas lets a claim through that holds nothing. It is the hard limit: a tenant can lift a gate, and
// an admission policy can be removed, or lag.
func (r *Reconciler) checkQuotas(node string, claim *resourceapi.ResourceClaim, here ledger.Claim) error {
	if len(here.Held) == 0 {
		return nil
	}
	return quota.CheckAdmitted(r.quotasOf(claim), node, claim)
}

func (r *Reconciler) quotasOf(claim *resourceapi.ResourceClaim) []*v1alpha2.GpuQuota {
	quotas, _ := r.Quotas.Lister().GpuQuotas(claim.Namespace).List(labels.Everything())
	slices.SortFunc(quotas, func(a, b *v1alpha2.GpuQuota) int { return cmp.Compare(a.Name, b.Name) })
	return quotas
}

// Reconcile writes a node's reservations, and then deals with the claims that cannot have or keep theirs.
func (r *Reconciler) Reconcile(ctx context.Context, request reconcile.Request) (result reconcile.Result, err error) {
	node, began := request.Name, r.Clock.Now()
	objects, err := r.Claims.TypedInformer().GetTypedIndexer().ByTypedIndex(reconciler.ByNode, node)
	if err != nil {
		return result, err
	}
	slices.SortFunc(objects, func(a, b *resourceapi.ResourceClaim) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.UID, b.UID))
	})
	claims := make([]ledger.Claim, len(objects))
	for i, object := range objects {
		claims[i] = ledger.ClaimOn(node, object)
		claims[i].Barred = cmp.Or(r.checkClasses(object), r.checkQuotas(node, object, claims[i]))
	}
	state, _ := r.States.Lister().GpuAllocationStates(r.Namespace).Get(node)
	state = cmp.Or(state, &v1alpha2.GpuAllocationState{})

	decision := ledger.Decide(state, claims)
	reserves := addsAny(state.Spec.AllocatedClaims, decision.Reservations)
	if delay := r.pace.delay(node, began); reserves && delay > 0 {
		r.noteSeen(node, began, state, claims)
		return reconcile.Result{RequeueAfter: delay}, nil
	}
	overdue := r.overdue(node, decision.Stranded, state)
	err = r.write(ctx, state, decision.Reservations, withHeldTaints(state.Spec.TaintedDevices, overdue), ledger.Unclaimed(state.Spec.RetiredOffers, claims))
	transient := r.noteWaits(node, began, state, claims, decision, err)
	if err != nil {
		return result, err
	}
	if reserves {
		r.pace.noteWritten(node, began)
	}
	if len(decision.Stranded)+len(state.Spec.FailedClaims)+len(transient) > 0 {
		result.RequeueAfter = faultPoll
	} else if len(state.Spec.LostClaims) > 0 {
		result.RequeueAfter = lostPoll
	}
	for _, claim := range objects {
		if !transient.Has(string(claim.UID)) {
			err = errors.Join(err, r.enforce(ctx, node, claim, state, decision.Refused[string(claim.UID)], overdue))
		}
	}
	return result, err
}

// enforce explains a claim's refusal, if it has one, and evicts those of its pods that have to go.
func (r *Reconciler) enforce(ctx context.Context, node string, claim *resourceapi.ResourceClaim, state *v1alpha2.GpuAllocationState, refusal error, overdue sets.Set[string]) (err error) {
	uid := string(claim.UID)
	if cause, failed := state.Spec.FailedClaims[uid]; failed && refusal == nil {
		refusal = fmt.Errorf("%w: %s", errVFFailed, cause)
		err = r.Evictor.FailedVF(ctx, node, claim, state)
	}
	err = errors.Join(err, r.explain(ctx, node, claim, refusal))
	if _, lost := state.Spec.LostClaims[uid]; lost {
		err = errors.Join(err, r.Evictor.Lost(ctx, node, claim))
	}
	if slices.ContainsFunc(slices.Collect(maps.Values(state.Spec.OverusingPods)), func(pod v1alpha2.OverusingPod) bool { return pod.Claim == uid }) {
		err = errors.Join(err, r.Evictor.Overusing(ctx, node, claim))
	}
	if errors.Is(refusal, quota.ErrNotAdmitted) && slices.ContainsFunc(r.quotasOf(claim), quota.IsOverdrawn) {
		err = errors.Join(err, r.Evictor.OverQuota(ctx, node, claim, refusal))
	}
	if errors.Is(refusal, ledger.ErrReallocated) {
		err = errors.Join(err, r.Evictor.Reallocated(ctx, node, claim, overdue))
	}
	return err
}

// checkClasses stands behind the admission policy, which can be removed, or lag.
func (r *Reconciler) checkClasses(claim *resourceapi.ResourceClaim) (err error) {
	for _, request := range claim.Spec.Devices.Requests {
		for _, way := range ledger.WaysOf(request) {
			if class, _ := r.Classes.Lister().Get(way.DeviceClassName); class != nil && err == nil {
				err = compile.CheckNamespace(class, claim.Namespace)
			}
		}
	}
	return err
}

// write sends all of a node's changes at once, and only onto the version that they were decided on.
func (r *Reconciler) write(ctx context.Context, state *v1alpha2.GpuAllocationState, reservations map[string]v1alpha2.AllocatedClaim, taints map[string]v1alpha2.TaintedGpu, unclaimed map[string]string) error {
	patch := kube.SetIfChanged(nil, "/spec/allocatedClaims", state.Spec.AllocatedClaims, reservations)
	patch = kube.SetIfChanged(patch, "/spec/unclaimedOffers", state.Spec.UnclaimedOffers, unclaimed)
	patch = kube.SetIfChanged(patch, "/spec/taintedDevices", state.Spec.TaintedDevices, taints)
	if len(patch) == 0 {
		return nil
	}
	return r.Clients.PatchState(ctx, r.Namespace, state.Name, patch.IfVersion(state.ResourceVersion))
}

// overdue returns the GPUs that have been stranded for too long. One that an earlier leader has
// tainted stays so.
func (r *Reconciler) overdue(node string, stranded sets.Set[string], state *v1alpha2.GpuAllocationState) sets.Set[string] {
	now, since, overdue := r.Clock.Now(), map[string]time.Time{}, sets.New[string]()
	for gpu := range stranded {
		since[gpu] = cmp.Or(r.stranded.get(node, gpu), now)
		if now.Sub(since[gpu]) >= r.StrandedAfter || state.Spec.TaintedDevices[gpu].Reasons[names.ReasonHeld] {
			overdue.Insert(gpu)
		}
	}
	r.stranded.set(node, since)
	return overdue
}

// withHeldTaints gives exactly the held GPUs the controller's reason.
func withHeldTaints(taints map[string]v1alpha2.TaintedGpu, held sets.Set[string]) map[string]v1alpha2.TaintedGpu {
	wanted := map[string][]string{}
	for gpu := range held {
		wanted[gpu] = []string{names.ReasonHeld}
	}
	return ledger.WithReasons(taints, func(reason string) bool { return reason == names.ReasonHeld }, wanted)
}
