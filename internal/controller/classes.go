package controller

import (
	"context"
	"errors"
	"fmt"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/compile"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
)

// namespacesFromSpec marks a DeviceClass whose list of namespaces the controller has set. A list that
// an admin has put there by hand is not ours to remove.
const namespacesFromSpec = names.NamespacesAnnotation + "-from-parameters"

// classes keeps a DeviceClass in step with each GpuClassParameters.
type classes struct{ environment }

func watchClasses(env environment) (*queue, error) {
	q := newQueue("class", env.Clock, classes{env}.reconcile)
	return q, errors.Join(
		enqueueOnChange(q, env.gpus.GpuClassParameters().TypedInformer()),
		enqueueOnChange(q, env.resources.DeviceClasses().TypedInformer()),
	)
}

func (c classes) reconcile(ctx context.Context, key cache.ObjectName) error {
	params, _ := c.gpus.GpuClassParameters().Lister().Get(key.Name)
	if params == nil || params.DeletionTimestamp != nil {
		// The garbage collector removes what was generated.
		return nil
	}
	summary, outcome := c.generate(ctx, params)
	return c.conclude(params, params.Status, summary, outcome, func(status v1alpha2.ParametersStatus) error {
		updated := params.DeepCopy()
		updated.Status = status
		_, err := c.Clients.GPU.GpuV1alpha2().GpuClassParameters().UpdateStatus(ctx, updated, metav1.UpdateOptions{})
		return err
	})
}

func (c classes) generate(ctx context.Context, params *v1alpha2.GpuClassParameters) (summary string, err error) {
	client := c.Clients.Core.ResourceV1().DeviceClasses()
	existing, _ := c.resources.DeviceClasses().Lister().Get(params.Name)
	if existing != nil && !generatedFor(api.GpuClassParametersKind, existing) {
		return "", nameTaken("DeviceClass", params.Name)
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
		return "", &notReady{v1alpha2.ReasonInvalid, invalid.Error()}
	}

	// What an admin has added, such as an extended resource name, stays.
	class := &resourceapi.DeviceClass{ObjectMeta: generatedMeta(params, api.GpuClassParametersKind)}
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
