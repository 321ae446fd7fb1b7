package parameters

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	resourceinformers "k8s.io/client-go/informers/resource/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/intelgpudra/intel-gpu-dra/internal/controller/reconciler"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// Setup adds the reconciler and its watches.
func (r *Reconciler) Setup(set *reconciler.Set) error {
	r.lookups = utilcache.NewExpiring()
	claims, pods := r.Claims.TypedInformer(), r.WaitingPods.TypedInformer()
	return errors.Join(
		kube.Trim(pods, trimPod),
		claims.AddTypedIndexers(resourceinformers.ResourceClaimIndexers{byParameters: waitsForParameters}),
		set.Add("parameters", r, controller.Options{NewQueue: newFairQueue},
			reconciler.WatchByName(r.Parameters.TypedInformer()),
			reconciler.WatchByName(r.Templates.TypedInformer()),
			reconciler.Watch(claims, r.ofClaim),
			// A pod that waits for a refused claim is told why at the next try.
			reconciler.Watch(pods, ofPod, func(_, _ *corev1.Pod) bool { return false }),

			// What a claim's form depends on, and whether it can be met.
			source.Func(r.watchCatalog),
			reconciler.Watch(r.Classes.TypedInformer(), r.ofClass),
			reconciler.Watch(r.States.TypedInformer(), func(*v1alpha2.GpuAllocationState) []reconcile.Request { return r.all() },
				func(before, after *v1alpha2.GpuAllocationState) bool {
					return !maps.Equal(offersOf(before), offersOf(after)) || whyWholeOnly(before) != whyWholeOnly(after)
				}),

			// What can make the API server accept a claim that it has refused.
			reconciler.Watch(r.ResourceQuotas.TypedInformer(), func(q *corev1.ResourceQuota) []reconcile.Request { return r.refused(q.Namespace) }, freesClaims),
			reconciler.Watch(r.Namespaces.TypedInformer(), func(n *corev1.Namespace) []reconcile.Request { return r.refused(n.Name) },
				func(before, after *corev1.Namespace) bool { return !maps.Equal(before.Labels, after.Labels) }),
		),
	)
}

func (r *Reconciler) watchCatalog(_ context.Context, queue reconciler.Queue) error {
	r.Catalog.OnChange(func() {
		for _, request := range r.all() {
			queue.Add(request)
		}
	})
	return nil
}

func (r *Reconciler) all() []reconcile.Request {
	all, _ := r.Parameters.Lister().List(labels.Everything())
	return reconciler.Requests(all)
}

func (r *Reconciler) ofClaim(claim *resourceapi.ResourceClaim) (requests []reconcile.Request) {
	if params, _ := r.Parameters.Lister().GpuClaimParameters(claim.Namespace).Get(claim.Name); params != nil {
		requests = append(requests, reconciler.Request(claim.Namespace, claim.Name))
	}
	if claim.Status.Allocation == nil && r.isOutdated(claim) {
		requests = append(requests, reconciler.Request(claim.Namespace, claim.Annotations[parametersAnnotation]))
	}
	return requests
}

func ofPod(pod *corev1.Pod) (requests []reconcile.Request) {
	for _, claim := range pod.Spec.ResourceClaims {
		if claim.ResourceClaimName != nil {
			requests = append(requests, reconciler.Request(pod.Namespace, *claim.ResourceClaimName))
		}
	}
	return requests
}

func (r *Reconciler) ofClass(class *resourceapi.DeviceClass) []reconcile.Request {
	return r.retry(metav1.NamespaceAll, func(params *v1alpha2.GpuClaimParameters) bool {
		return slices.Contains([]string{"", class.Name}, params.Spec.ClassName) || class.Name == names.ClassExclusive
	})
}

func (r *Reconciler) refused(namespace string) []reconcile.Request {
	return r.retry(namespace, func(params *v1alpha2.GpuClaimParameters) bool { return hasReason(params, v1alpha2.ReasonWriteFailed) })
}

// retry returns the matching parameters, whose refusal may have been fixed.
func (r *Reconciler) retry(namespace string, matches func(*v1alpha2.GpuClaimParameters) bool) []reconcile.Request {
	all, _ := r.Parameters.Lister().GpuClaimParameters(namespace).List(labels.Everything())
	requests := reconciler.Requests(slices.DeleteFunc(all, func(params *v1alpha2.GpuClaimParameters) bool { return !matches(params) }))
	for _, request := range requests {
		r.Reporter.Forget(request)
	}
	return requests
}

// freesClaims ignores the use of CPU, memory and pods, which changes all the time.
func freesClaims(before, after *corev1.ResourceQuota) bool {
	for name, was := range before.Status.Used {
		if strings.Contains(string(name), "/") && was.Cmp(after.Status.Used[name]) > 0 {
			return true
		}
	}
	return !equality.Semantic.DeepEqual(before.Status.Hard, after.Status.Hard)
}

// trimPod keeps only the names of a pod's claims.
func trimPod(pod *corev1.Pod) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: kube.Identity(pod), Spec: corev1.PodSpec{ResourceClaims: pod.Spec.ResourceClaims},
		Status: corev1.PodStatus{ResourceClaimStatuses: pod.Status.ResourceClaimStatuses},
	}
}
