package planner

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/plan"
	"github.com/intelgpudra/intel-gpu-dra/internal/controller/reconciler"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// versions has a resourceVersion for each of the two kinds from which quota is counted.
type versions struct {
	claims, states string
	// These are of objects, and not of lists or bookmarks, so every cache that is current has come as far.
	newestClaim, newestState string
}

// isOlder takes "" for the oldest.
func isOlder(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order < 0 || a == "" && b != ""
}

func newer(a, b string) string {
	if isOlder(a, b) {
		return b
	}
	return a
}

// observe tells the planner what has changed, and returns the rest.
func (r *Reconciler) observe() plan.Snapshot {
	snapshot := plan.Snapshot{Now: r.Clock.Now(), Quotas: r.quotas(), Pod: r.pod, Claim: r.claim, Volume: r.volume, Compacts: r.Compacts}
	snapshot.Budgets, _ = r.Budgets.Lister().List(labels.Everything())
	classes, _ := r.Classes.Lister().List(labels.Everything())
	r.planner.SetClasses(classes)

	all, changed, claimsVersion := r.changes.take()
	r.seen.claims = newer(r.seen.claims, claimsVersion)
	// The cache may have come as far as another leader's by a bookmark, or before this one led.
	stored := r.Claims.Informer().GetStore().LastStoreSyncResourceVersion()
	if all || slices.ContainsFunc(snapshot.Quotas, func(q *v1alpha2.GpuQuota) bool {
		return isOlder(r.seen.claims, q.Status.ClaimsVersion) && !isOlder(stored, q.Status.ClaimsVersion)
	}) {
		r.seen.claims = newer(r.seen.claims, stored)
		changed.Insert(r.Nodes.Informer().GetStore().ListKeys()...).Insert(r.Claims.Informer().GetIndexer().ListIndexFuncValues(reconciler.ByNode)...)
	}
	r.observeStates(changed)
	rules := r.taintRules.list()
	for name := range changed.Delete("") {
		objects := plan.NodeObjects{State: r.states[name], Pool: r.Catalog.Pool(name), TaintRules: rules, Pods: r.podsOn(name)}
		objects.Node, _ = r.Nodes.Lister().Get(name)
		objects.Claims, _ = r.Claims.TypedInformer().GetTypedIndexer().ByTypedIndex(reconciler.ByNode, name)
		for _, claim := range objects.Claims {
			r.seen.newestClaim = newer(r.seen.newestClaim, claim.ResourceVersion)
		}
		r.planner.SetNode(name, objects)
	}

	snapshot.Waiting = r.podsOn("")
	written := map[types.UID]*plan.Pod{}
	for i, pod := range snapshot.Waiting {
		if latest := r.latest(pod); latest != pod {
			snapshot.Waiting[i], written[pod.UID] = latest, latest
		}
	}
	r.writtenPods = written
	return snapshot
}

// observeStates adds the nodes whose GpuAllocationState has changed.
func (r *Reconciler) observeStates(changed sets.Set[string]) {
	stored := r.States.Informer().GetStore().LastStoreSyncResourceVersion()
	if stored != "" && stored == r.listedStates {
		return
	}
	r.seen.states, r.listedStates = stored, stored
	states, _ := r.States.Lister().List(labels.Everything())
	before := r.states
	r.states = make(map[string]*v1alpha2.GpuAllocationState, len(states))
	for _, state := range states {
		if r.states[state.Name] = state; before[state.Name] != state {
			changed.Insert(state.Name)
			r.seen.newestState = newer(r.seen.newestState, state.ResourceVersion)
		}
	}
	r.seen.states = newer(r.seen.states, r.seen.newestState)
	for name := range before {
		if r.states[name] == nil {
			changed.Insert(name)
		}
	}
}

func (r *Reconciler) quotas() []*v1alpha2.GpuQuota {
	quotas, _ := r.Quotas.Lister().List(labels.Everything())
	written := maps.Clone(r.writtenQuotas)
	clear(r.writtenQuotas)
	for i, cached := range quotas {
		if latest := written[cached.UID]; latest != nil && isOlder(cached.ResourceVersion, latest.ResourceVersion) {
			quotas[i], r.writtenQuotas[cached.UID] = latest, latest
		}
	}
	return quotas
}

func (r *Reconciler) podsOn(node string) []*plan.Pod {
	objects, _ := r.Pods.GetIndexer().ByIndex(reconciler.ByNode, node)
	return typed[*plan.Pod](objects)
}

func (r *Reconciler) pod(namespace, name string) *plan.Pod {
	object, exists, _ := r.Pods.GetStore().GetByKey(cache.NewObjectName(namespace, name).String())
	if !exists {
		return nil
	}
	return r.latest(object.(*plan.Pod))
}

func (r *Reconciler) latest(cached *plan.Pod) *plan.Pod {
	if written := r.writtenPods[cached.UID]; written != nil && written.Node == "" && isOlder(cached.ResourceVersion, written.ResourceVersion) {
		return written
	}
	return cached
}

func (r *Reconciler) claim(namespace, name string) *resourceapi.ResourceClaim {
	claim, _ := r.Claims.Lister().ResourceClaims(namespace).Get(name)
	return claim
}

func (r *Reconciler) volume(namespace, name string) (nodes *corev1.NodeSelector, known bool) {
	claim, _ := r.VolumeClaims.Lister().PersistentVolumeClaims(namespace).Get(name)
	return plan.VolumeNodes(claim, func(name string) *corev1.PersistentVolume {
		volume, _ := r.Volumes.Lister().Get(name)
		return volume
	})
}
