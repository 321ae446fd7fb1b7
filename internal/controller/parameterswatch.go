package controller

import (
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
	"k8s.io/client-go/tools/cache"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/quota"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// parametersWatch says when to reconcile which GpuClaimParameters.
type parametersWatch struct {
	claimParameters
	queue *queue
}

func watchParameters(env environment) (*queue, error) {
	w := parametersWatch{claimParameters: claimParameters{env, utilcache.NewExpiringWithClock(env.Clock)}}
	w.queue = newQueue("parameters", env.Clock, w.reconcile)
	// Every claim's name comes here, and those made from templates never repeat.
	w.queue.addAll = w.enqueueAll
	return w.queue, errors.Join(w.watchOwnObjects(), w.watchGPUs(), w.watchCures())
}

func (w parametersWatch) each(namespace string, visit func(cache.ObjectName, *v1alpha2.GpuClaimParameters)) {
	all, _ := w.gpus.GpuClaimParameters().Lister().GpuClaimParameters(namespace).List(labels.Everything())
	for _, params := range all {
		visit(cache.MetaObjectToName(params), params)
	}
}

func (w parametersWatch) enqueueAll() {
	w.each(metav1.NamespaceAll, func(key cache.ObjectName, _ *v1alpha2.GpuClaimParameters) { w.queue.Add(key) })
}

func (w parametersWatch) watchOwnObjects() error {
	claims := w.resources.ResourceClaims().TypedInformer()
	return errors.Join(
		enqueueOnChange(w.queue, w.gpus.GpuClaimParameters().TypedInformer()),
		enqueueOnChange(w.queue, w.resources.ResourceClaimTemplates().TypedInformer()),
		claims.AddTypedIndexers(cache.TypedIndexers[*resourceapi.ResourceClaim]{byParameters: waitsForParameters}),
		onChange(claims, func(claim *resourceapi.ResourceClaim) {
			w.queue.Add(cache.MetaObjectToName(claim))
			if claim.Status.Allocation == nil && w.isOutdated(claim) {
				w.queue.Add(cache.NewObjectName(claim.Namespace, claim.Annotations[parametersAnnotation]))
			}
		}),
		// A pod that waits for a refused claim is told why at the next try.
		onChangeIf(w.waitingPods, func(_, _ *corev1.Pod) bool { return false }, func(pod *corev1.Pod) {
			for _, claim := range pod.Spec.ResourceClaims {
				if claim.ResourceClaimName != nil {
					w.queue.Add(cache.NewObjectName(pod.Namespace, *claim.ResourceClaimName))
				}
			}
		}),
	)
}

// watchGPUs follows what a claim's form depends on, and whether it can be met.
func (w parametersWatch) watchGPUs() error {
	w.catalog.onChange(w.enqueueAll)
	return errors.Join(
		onChangeIf(w.states.TypedInformer(), func(before, after *v1alpha2.GpuAllocationState) bool {
			return !maps.Equal(offersOf(before), offersOf(after)) || whyWholeOnly(before) != whyWholeOnly(after)
		}, func(*v1alpha2.GpuAllocationState) { w.enqueueAll() }),
		onChange(w.resources.DeviceClasses().TypedInformer(), func(class *resourceapi.DeviceClass) {
			w.each(metav1.NamespaceAll, func(key cache.ObjectName, params *v1alpha2.GpuClaimParameters) {
				if slices.Contains([]string{"", class.Name}, params.Spec.ClassName) || class.Name == names.ClassExclusive {
					w.queue.retry(key)
				}
			})
		}),
	)
}

// watchCures follows what can make the API server accept a claim that it has refused.
func (w parametersWatch) watchCures() error {
	retryRefused := func(namespace string) {
		w.each(namespace, func(key cache.ObjectName, params *v1alpha2.GpuClaimParameters) {
			if hasReason(params, v1alpha2.ReasonWriteFailed) {
				w.queue.retry(key)
			}
		})
	}
	return errors.Join(
		onChangeIf(w.gpus.GpuQuotas().TypedInformer(), func(before, after *v1alpha2.GpuQuota) bool {
			return before.Generation != after.Generation || quota.Frees(before.Status, after.Status)
		}, func(object *v1alpha2.GpuQuota) { retryRefused(object.Namespace) }),
		onChangeIf(w.core.ResourceQuotas().TypedInformer(), freesClaims, func(object *corev1.ResourceQuota) { retryRefused(object.Namespace) }),
		onChangeIf(w.core.Namespaces().TypedInformer(), func(before, after *corev1.Namespace) bool { return !maps.Equal(before.Labels, after.Labels) },
			func(namespace *corev1.Namespace) { retryRefused(namespace.Name) }),
	)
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
