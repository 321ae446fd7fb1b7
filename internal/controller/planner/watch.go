package planner

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	resourceinformers "k8s.io/client-go/informers/resource/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/plan"
	"github.com/intelgpudra/intel-gpu-dra/internal/controller/reconciler"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// Setup adds the reconciler and its watches.
func (r *Reconciler) Setup(set *reconciler.Set) error {
	r.planner, r.changes.all, r.refusedBorrowers = plan.New(), true, map[string]time.Time{}
	r.writtenPods, r.writtenQuotas, r.evicted = map[types.UID]*plan.Pod{}, map[types.UID]*v1alpha2.GpuQuota{}, map[types.UID]bool{}
	return errors.Join(
		r.Pods.SetTransform(func(object any) (any, error) {
			if pod, isPod := object.(*corev1.Pod); isPod {
				return plan.NewPod(pod), nil
			}
			return object, nil
		}),
		r.Pods.AddIndexers(cache.Indexers{reconciler.ByNode: func(object any) ([]string, error) { return []string{object.(*plan.Pod).Node}, nil }}),
		kube.Trim(r.VolumeClaims.TypedInformer(), trimVolumeClaim), kube.Trim(r.Volumes.TypedInformer(), trimVolume),
		set.Add("planner", r, controller.Options{}, source.Func(r.watch),
			reconciler.Watch(r.States.TypedInformer(), everything), reconciler.Watch(r.Quotas.TypedInformer(), everything),
			reconciler.Watch(r.Classes.TypedInformer(), everything), reconciler.Watch(r.VolumeClaims.TypedInformer(), everything),
			reconciler.Watch(r.Budgets.TypedInformer(), everything, func(before, after *policyv1.PodDisruptionBudget) bool {
				return before.Status.DisruptionsAllowed != after.Status.DisruptionsAllowed || before.Status.ObservedGeneration != after.Status.ObservedGeneration
			}),
		),
	)
}

func everything[T client.Object](T) []reconcile.Request { return []reconcile.Request{{}} }

// changes has what the planner has yet to read.
type changes struct {
	mu    sync.Mutex
	all   bool
	nodes sets.Set[string]
	// claimsVersion is that of the last claim that has changed.
	claimsVersion string
}

func (c *changes) note(claimsVersion string, nodes ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.nodes == nil {
		c.nodes = sets.New[string]()
	}
	c.nodes.Insert(nodes...)
	c.claimsVersion = newer(c.claimsVersion, claimsVersion)
}

func (c *changes) noteAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.all = true
}

func (c *changes) take() (all bool, nodes sets.Set[string], claimsVersion string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	all, nodes, c.all, c.nodes = c.all, c.nodes.Clone(), false, nil
	return all, nodes, c.claimsVersion
}

// watch notes which nodes change, so that a pass reads only those.
func (r *Reconciler) watch(ctx context.Context, queue reconciler.Queue) error {
	changed := func(claimsVersion string, nodes ...string) {
		r.changes.note(claimsVersion, nodes...)
		queue.Add(reconcile.Request{})
	}
	r.taintRules = taintRules{client: r.Clients.Core, background: ctx, changed: func() { r.changes.noteAll(); changed("") }}
	changed("")
	return errors.Join(
		r.Catalog.OnPoolChange(func(node string) { changed("", node) }),
		onChange(r.Pods, func(before, after *plan.Pod) {
			if !after.SameToPlan(before) || before == after {
				changed("", before.Node, after.Node)
			}
		}),
		onChange(r.Claims.Informer(), func(before, after *resourceapi.ResourceClaim) {
			changed(after.ResourceVersion, append(ledger.NodesOf(before), ledger.NodesOf(after)...)...)
		}),
		onChange(r.Nodes.Informer(), func(before, after *corev1.Node) {
			if before == after || !equality.Semantic.DeepEqual(before.Labels, after.Labels) ||
				!equality.Semantic.DeepEqual(before.Spec, after.Spec) || !equality.Semantic.DeepEqual(before.Status, after.Status) {
				changed("", after.Name)
			}
		}),
	)
}

// onChange passes an object that comes or goes as both sides.
func onChange[T metav1.Object](informer cache.SharedInformer, changed func(before, after T)) error {
	one := func(object any) {
		if tombstone, missed := object.(cache.DeletedFinalStateUnknown); missed {
			object = tombstone.Obj
		}
		if typed, known := object.(T); known {
			changed(typed, typed)
		}
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: one, DeleteFunc: one, UpdateFunc: func(before, after any) { changed(before.(T), after.(T)) }})
	return err
}

// taintRules watches DeviceTaintRules, on a cluster that serves them.
type taintRules struct {
	client     kubernetes.Interface
	background context.Context
	changed    func()

	checked  bool
	informer cache.SharedIndexInformer
}

func (t *taintRules) sync(ctx context.Context) error {
	if !t.checked {
		_, err := t.client.ResourceV1().DeviceTaintRules().List(ctx, metav1.ListOptions{Limit: 1})
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("list DeviceTaintRules: %w", err)
		}
		if t.checked = true; err == nil {
			t.informer = resourceinformers.NewDeviceTaintRuleInformer(t.client, 0, nil)
			go t.informer.RunWithContext(t.background)
			if err := onChange(t.informer, func(_, _ *resourceapi.DeviceTaintRule) { t.changed() }); err != nil {
				return err
			}
		}
	}
	if t.informer != nil && !cache.WaitFor(ctx, "", t.informer.HasSyncedChecker()) {
		return fmt.Errorf("read the DeviceTaintRules: %w", context.Cause(ctx))
	}
	return nil
}

func (t *taintRules) list() []*resourceapi.DeviceTaintRule {
	if t.informer == nil {
		return nil
	}
	return typed[*resourceapi.DeviceTaintRule](t.informer.GetStore().List())
}

func typed[T metav1.Object](objects []any) []T {
	all := make([]T, len(objects))
	for i, object := range objects {
		all[i] = object.(T)
	}
	return all
}

func trimVolumeClaim(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{ObjectMeta: kube.Identity(claim), Spec: corev1.PersistentVolumeClaimSpec{VolumeName: claim.Spec.VolumeName, AccessModes: claim.Spec.AccessModes}}
}

func trimVolume(volume *corev1.PersistentVolume) *corev1.PersistentVolume {
	return &corev1.PersistentVolume{ObjectMeta: kube.Identity(volume), Spec: corev1.PersistentVolumeSpec{NodeAffinity: volume.Spec.NodeAffinity}}
}
