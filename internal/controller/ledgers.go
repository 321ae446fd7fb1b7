package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/compile"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const (
	byNode = "node"
	// troublePoll is how often a node with stranded GPUs or failed claims is looked at: time passes,
	// and the pods that may need evicting are not watched.
	troublePoll = time.Second
	// lostPoll finds the pods of lost claims whose status came late. It is slow, because a claim
	// whose pods are all spared can stay listed for as long as it lives.
	lostPoll = 5 * time.Second
)

// ledgers keeps each node's reservations in step with the claims that are allocated there.
type ledgers struct {
	environment
	queue  *queue
	claims cache.TypedIndexer[*resourceapi.ResourceClaim]
	waits  waits

	mu sync.Mutex
	// strandedSince is by node, then by GPU.
	strandedSince map[string]map[string]time.Time
}

func watchLedgers(env environment) (*queue, error) {
	claims := env.resources.ResourceClaims().TypedInformer()
	l := &ledgers{environment: env, claims: claims.GetTypedIndexer(), strandedSince: map[string]map[string]time.Time{}}
	l.waits.byNode = map[string]map[string]wait{}
	l.queue = newQueue("node", env.Clock, l.reconcile)
	return l.queue, errors.Join(
		claims.AddTypedIndexers(cache.TypedIndexers[*resourceapi.ResourceClaim]{
			byNode: func(claim *resourceapi.ResourceClaim) ([]string, error) { return nodesOf(claim), nil },
		}),
		onChange(claims, func(claim *resourceapi.ResourceClaim) {
			for _, node := range nodesOf(claim) {
				l.queue.Add(cache.NewObjectName(env.Namespace, node))
			}
		}),
		onChange(env.resources.DeviceClasses().TypedInformer(), func(class *resourceapi.DeviceClass) {
			if metav1.HasAnnotation(class.ObjectMeta, names.NamespacesAnnotation) {
				for _, node := range l.claims.ListIndexFuncValues(byNode) {
					l.queue.Add(cache.NewObjectName(env.Namespace, node))
				}
			}
		}),
		enqueueOnChange(l.queue, env.states.TypedInformer()),
	)
}

func nodesOf(claim *resourceapi.ResourceClaim) []string {
	var nodes []string
	for _, result := range ledger.Results(claim) {
		if !slices.Contains(nodes, result.Pool) {
			nodes = append(nodes, result.Pool)
		}
	}
	return nodes
}

func (l *ledgers) reconcile(ctx context.Context, key cache.ObjectName) error {
	node, began := key.Name, l.Clock.Now()
	objects, err := l.claims.ByTypedIndex(byNode, node)
	if err != nil {
		return err
	}
	slices.SortFunc(objects, func(a, b *resourceapi.ResourceClaim) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.UID, b.UID))
	})
	claims := make([]ledger.Claim, len(objects))
	for i, object := range objects {
		claims[i] = ledger.ClaimOn(node, object)
		claims[i].Barred = l.checkClasses(object)
	}
	state, _ := l.states.Lister().GpuAllocationStates(l.Namespace).Get(node)
	state = cmp.Or(state, &v1alpha2.GpuAllocationState{})

	decision := ledger.Decide(state, claims)
	overdue := l.overdue(node, decision.Stranded, state)
	err = l.write(ctx, state, decision.Reservations, withHeldTaints(state.Spec.TaintedDevices, overdue), ledger.Unclaimed(state.Spec.RetiredOffers, claims))
	passing := l.noteWaits(node, began, state, claims, decision, err)
	if err != nil {
		return err
	}
	if len(decision.Stranded)+len(state.Spec.FailedClaims)+len(passing) > 0 {
		l.queue.AddAfter(key, troublePoll)
	} else if len(state.Spec.LostClaims) > 0 {
		l.queue.AddAfter(key, lostPoll)
	}

	for _, object := range objects {
		if passing.Has(string(object.UID)) {
			continue
		}
		refusal := decision.Refused[string(object.UID)]
		if cause, failed := state.Spec.FailedClaims[string(object.UID)]; failed && refusal == nil {
			refusal = fmt.Errorf("%w: %s", errVFFailed, cause)
			err = errors.Join(err, l.free(ctx, node, object, state))
		}
		err = errors.Join(err, l.explain(ctx, node, object, refusal))
		if _, lost := state.Spec.LostClaims[string(object.UID)]; lost {
			err = errors.Join(err, l.evictLost(ctx, node, object))
		}
		err = errors.Join(err, l.evictOverusing(ctx, node, object, state))
		if errors.Is(refusal, ledger.ErrReallocated) {
			err = errors.Join(err, l.evict(ctx, node, object, overdue))
		}
	}
	return err
}

// checkClasses stands behind the admission policy, which can be removed, or lag.
func (l *ledgers) checkClasses(claim *resourceapi.ResourceClaim) (err error) {
	for _, request := range claim.Spec.Devices.Requests {
		for _, way := range ledger.WaysOf(request) {
			if class := l.Class(way.DeviceClassName); class != nil && err == nil {
				err = compile.CheckNamespace(class, claim.Namespace)
			}
		}
	}
	return err
}

// write sends all of a node's changes at once, and only onto the version that they were decided on.
func (l *ledgers) write(ctx context.Context, state *v1alpha2.GpuAllocationState, reservations map[string]v1alpha2.AllocatedClaim, taints map[string]v1alpha2.TaintedGpu, unclaimed map[string]string) error {
	patch := kube.SetIfChanged(nil, "/spec/allocatedClaims", state.Spec.AllocatedClaims, reservations)
	patch = kube.SetIfChanged(patch, "/spec/unclaimedOffers", state.Spec.UnclaimedOffers, unclaimed)
	if patch = kube.SetIfChanged(patch, "/spec/taintedDevices", state.Spec.TaintedDevices, taints); len(patch) == 0 {
		return nil
	}
	return l.Clients.PatchState(ctx, l.Namespace, state.Name, patch.IfVersion(state.ResourceVersion))
}

// overdue returns the GPUs that have been stranded for too long. One that an earlier leader has
// tainted stays so.
func (l *ledgers) overdue(node string, stranded sets.Set[string], state *v1alpha2.GpuAllocationState) sets.Set[string] {
	l.mu.Lock()
	defer l.mu.Unlock()
	now, since, overdue := l.Clock.Now(), map[string]time.Time{}, sets.New[string]()
	for gpu := range stranded {
		since[gpu] = cmp.Or(l.strandedSince[node][gpu], now)
		if now.Sub(since[gpu]) >= l.StrandedAfter || state.Spec.TaintedDevices[gpu].Reasons[names.ReasonHeld] {
			overdue.Insert(gpu)
		}
	}
	delete(l.strandedSince, node)
	if len(since) > 0 {
		l.strandedSince[node] = since
	}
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
