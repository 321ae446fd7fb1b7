// Package class keeps the DeviceClasses.
package class

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	coreinformers "k8s.io/client-go/informers/core/v1"
	resourceinformers "k8s.io/client-go/informers/resource/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/compile"
	"github.com/intelgpudra/intel-gpu-dra/internal/controller/generate"
	"github.com/intelgpudra/intel-gpu-dra/internal/controller/reconciler"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
	gpuinformers "github.com/intelgpudra/intel-gpu-dra/pkg/generated/informers/externalversions/gpu/v1alpha2"
)

// namespacesFromSpec marks a DeviceClass whose list of namespaces the controller has set. A list that
// an admin has put there by hand is not ours to remove.
const namespacesFromSpec = names.NamespacesAnnotation + "-from-parameters"

// Reconciler keeps a DeviceClass in step with each GpuClassParameters, and with the nodes.
type Reconciler struct {
	Clients    kube.Clients
	Parameters gpuinformers.TypedGpuClassParametersInformer
	Classes    resourceinformers.TypedDeviceClassInformer
	Nodes      coreinformers.TypedNodeInformer
	Reporter   generate.Reporter
}

// Setup adds the reconciler and its watches.
func (r *Reconciler) Setup(set *reconciler.Set) error {
	return set.Add("class", r, controller.Options{},
		reconciler.WatchByName(r.Parameters.TypedInformer()), reconciler.WatchByName(r.Classes.TypedInformer()),
		reconciler.Watch(r.Nodes.TypedInformer(), func(*corev1.Node) []reconcile.Request {
			all, _ := r.Classes.Lister().List(labels.Everything())
			return reconciler.Requests(all)
		}, func(before, after *corev1.Node) bool {
			return !servedBy(before).Equal(servedBy(after))
		}),
	)
}

// Reconcile takes the name of a class.
func (r *Reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	pluginsErr := r.listDevicePlugins(ctx, request.Name)
	params, _ := r.Parameters.Lister().Get(request.Name)
	if params == nil || params.DeletionTimestamp != nil {
		// The garbage collector removes what was generated.
		r.Reporter.Forget(request)
		return reconcile.Result{}, pluginsErr
	}
	summary, outcome := r.generate(ctx, params)
	result, err := r.Reporter.Report(params, params.Status, summary, outcome, func(status v1alpha2.ParametersStatus) error {
		updated := params.DeepCopy()
		updated.Status = status
		_, err := r.Clients.GPU.GpuV1alpha2().GpuClassParameters().UpdateStatus(ctx, updated, metav1.UpdateOptions{})
		return err
	})
	return result, errors.Join(err, pluginsErr)
}

func (r *Reconciler) generate(ctx context.Context, params *v1alpha2.GpuClassParameters) (summary string, err error) {
	client := r.Clients.Core.ResourceV1().DeviceClasses()
	existing, _ := r.Classes.Lister().Get(params.Name)
	if existing != nil && !generate.IsFor(api.GpuClassParametersKind, existing) {
		return "", generate.NameTaken("DeviceClass", params.Name)
	}
	compiled, invalid := compile.Class(params.Spec)
	if invalid != nil {
		// A class that kept its old meaning could admit what the admin has just meant to keep out, and
		// one that was deleted would lose what the admin has added to it.
		if existing != nil && !compile.IsClosed(existing) {
			closed := existing.DeepCopy()
			closed.Spec.Selectors = compile.Closed()
			if _, err := client.Update(ctx, closed, metav1.UpdateOptions{}); err != nil {
				return "", fmt.Errorf("close DeviceClass: %w", err)
			}
		}
		return "", &generate.NotReady{Reason: v1alpha2.ReasonInvalid, Message: invalid.Error()}
	}

	// What an admin has added, such as an extended resource name, stays.
	class := &resourceapi.DeviceClass{ObjectMeta: generate.Meta(params, api.GpuClassParametersKind)}
	if existing != nil {
		owners := class.OwnerReferences
		class = existing.DeepCopy()
		class.OwnerReferences = owners
	}
	class.Spec.Selectors = compiled.Selectors
	metav1.SetMetaDataAnnotation(&class.ObjectMeta, names.ModesAnnotation, compiled.Modes.String())
	keepToNamespaces(class, params.Spec.Namespaces)
	if existing == nil {
		_, err = client.Create(ctx, class, metav1.CreateOptions{})
	} else if !equality.Semantic.DeepEqual(class, existing) {
		_, err = client.Update(ctx, class, metav1.UpdateOptions{})
	}
	if err != nil {
		return "", fmt.Errorf("write DeviceClass: %w", err)
	}
	summary = fmt.Sprintf("DeviceClass %s admits the modes %s", params.Name, compiled.Modes)
	if list, restricted := class.Annotations[names.NamespacesAnnotation]; restricted {
		summary += fmt.Sprintf(", in the namespaces %.512q", list)
	}
	return summary, nil
}

func keepToNamespaces(class *resourceapi.DeviceClass, namespaces []string) {
	if len(namespaces) > 0 {
		class.Annotations[names.NamespacesAnnotation], class.Annotations[namespacesFromSpec] = strings.Join(namespaces, ","), "true"
	} else if metav1.HasAnnotation(class.ObjectMeta, namespacesFromSpec) {
		delete(class.Annotations, names.NamespacesAnnotation)
		delete(class.Annotations, namespacesFromSpec)
	}
}
