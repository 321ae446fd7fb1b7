// Package gate keeps the GpuGates, from which admission learns which pods ask for our GPUs.
package gate

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	resourceinformers "k8s.io/client-go/informers/resource/v1"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/intelgpudra/intel-gpu-dra/internal/controller/reconciler"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	gpuinformers "github.com/intelgpudra/intel-gpu-dra/pkg/generated/informers/externalversions/gpu/v1alpha2"
)

// namedIn indexes the few claims that pods can name, by their namespace.
const namedIn = "namedIn"

// Reconciler keeps a GpuGate in each namespace that has something to list.
type Reconciler struct {
	Clients kube.Clients
	// Namespace is the driver's own.
	Namespace string

	Gates      gpuinformers.TypedGpuGateInformer
	Parameters gpuinformers.TypedGpuClaimParametersInformer
	Classes    resourceinformers.TypedDeviceClassInformer
	Claims     resourceinformers.TypedResourceClaimInformer
	Templates  resourceinformers.TypedResourceClaimTemplateInformer
}

// Setup adds the reconciler and its watches.
func (r *Reconciler) Setup(set *reconciler.Set) error {
	claims := r.Claims.TypedInformer()
	return errors.Join(
		claims.AddTypedIndexers(resourceinformers.ResourceClaimIndexers{namedIn: func(claim *resourceapi.ResourceClaim) ([]string, error) {
			if isGenerated(claim) {
				return nil, nil
			}
			return []string{claim.Namespace}, nil
		}}),
		set.Add("gate", r, controller.Options{},
			reconciler.WatchByName(r.Gates.TypedInformer()),
			reconciler.Watch(r.Parameters.TypedInformer(), gateOf, hasNewSpec),
			reconciler.Watch(r.Templates.TypedInformer(), gateOf, hasNewSpec),
			reconciler.Watch(r.Classes.TypedInformer(), r.allGates),
			reconciler.Watch(claims, func(claim *resourceapi.ResourceClaim) []reconcile.Request {
				if isGenerated(claim) {
					return nil
				}
				return gateOf(claim)
			}, func(before, after *resourceapi.ResourceClaim) bool {
				return hasNewSpec(before, after) || isGenerated(before) != isGenerated(after)
			}),
		),
	)
}

func gateOf[T client.Object](object T) []reconcile.Request {
	return []reconcile.Request{reconciler.Request(object.GetNamespace(), v1alpha2.GpuGateName)}
}

func hasNewSpec[T client.Object](before, after T) bool {
	return before.GetUID() != after.GetUID() || before.GetGeneration() != after.GetGeneration()
}

func (r *Reconciler) allGates(*resourceapi.DeviceClass) (requests []reconcile.Request) {
	for namespace := range sets.New(r.Namespace).
		Insert(r.Parameters.TypedInformer().GetIndexer().ListIndexFuncValues(cache.NamespaceIndex)...).
		Insert(r.Templates.TypedInformer().GetIndexer().ListIndexFuncValues(cache.NamespaceIndex)...).
		Insert(r.Claims.TypedInformer().GetIndexer().ListIndexFuncValues(namedIn)...) {
		requests = append(requests, reconciler.Request(namespace, v1alpha2.GpuGateName))
	}
	return requests
}

// Reconcile takes the name of a namespace's GpuGate.
func (r *Reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	namespace := request.Namespace
	found := contents{isDrivers: namespace == r.Namespace}
	found.classes, _ = r.Classes.Lister().List(labels.Everything())
	found.parameters, _ = r.Parameters.Lister().GpuClaimParameters(namespace).List(labels.Everything())
	found.templates, _ = r.Templates.Lister().ResourceClaimTemplates(namespace).List(labels.Everything())
	found.claims, _ = r.Claims.TypedInformer().GetTypedIndexer().ByTypedIndex(namedIn, namespace)
	err := r.write(ctx, namespace, found.spec())
	// A namespace that is being deleted admits no pods either.
	if client.IgnoreNotFound(err) != nil && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return reconcile.Result{}, fmt.Errorf("write GpuGate: %w", err)
	}
	return reconcile.Result{}, nil
}

func (r *Reconciler) write(ctx context.Context, namespace string, want v1alpha2.GpuGateSpec) (err error) {
	gates := r.Clients.GPU.GpuV1alpha2().GpuGates(namespace)
	existing, _ := r.Gates.Lister().GpuGates(namespace).Get(v1alpha2.GpuGateName)
	switch isEmpty := equality.Semantic.DeepEqual(want, v1alpha2.GpuGateSpec{}); {
	case existing == nil && !isEmpty:
		_, err = gates.Create(ctx, &v1alpha2.GpuGate{ObjectMeta: metav1.ObjectMeta{Name: v1alpha2.GpuGateName}, Spec: want}, metav1.CreateOptions{})
	case existing != nil && isEmpty:
		err = gates.Delete(ctx, existing.Name, metav1.DeleteOptions{})
	case existing != nil && !equality.Semantic.DeepEqual(want, existing.Spec):
		updated := existing.DeepCopy()
		updated.Spec = want
		_, err = gates.Update(ctx, updated, metav1.UpdateOptions{})
	}
	return err
}
