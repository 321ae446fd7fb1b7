package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
)

// devicePlugins notes on each DeviceClass the nodes where Intel's device plugin still serves its extended
// resource. The chart's policy for pods with spec.nodeName reads that, and leaves those nodes' pods alone.
type devicePlugins struct{ environment }

func watchDevicePlugins(env environment) (*queue, error) {
	q := newQueue("class", env.Clock, devicePlugins{env}.reconcile)
	classes := env.resources.DeviceClasses()
	return q, errors.Join(
		enqueueOnChange(q, classes.TypedInformer()),
		onChangeIf(env.core.Nodes().TypedInformer(), func(before, after *corev1.Node) bool {
			return !equality.Semantic.DeepEqual(before.Status.Allocatable, after.Status.Allocatable)
		}, func(*corev1.Node) {
			all, _ := classes.Lister().List(labels.Everything())
			for _, class := range all {
				q.Add(cache.MetaObjectToName(class))
			}
		}),
	)
}

// devicePluginResources returns those of Intel's GPU resources that a node has any of.
func devicePluginResources(node *corev1.Node) corev1.ResourceList {
	served := maps.Clone(node.Status.Allocatable)
	maps.DeleteFunc(served, func(name corev1.ResourceName, amount resource.Quantity) bool {
		return amount.IsZero() || !strings.HasPrefix(string(name), names.Driver+"/")
	})
	return served
}

func (d devicePlugins) reconcile(ctx context.Context, key cache.ObjectName) error {
	class := d.Class(key.Name)
	if class == nil || class.Spec.ExtendedResourceName == nil {
		return nil
	}
	nodes, _ := d.core.Nodes().Lister().List(labels.Everything())
	served := sets.New[string]()
	for _, node := range nodes {
		if _, has := node.Status.Allocatable[corev1.ResourceName(*class.Spec.ExtendedResourceName)]; has {
			served.Insert(node.Name)
		}
	}
	list := strings.Join(sets.List(served), ",")
	if list == class.Annotations[names.DevicePluginNodesAnnotation] {
		return nil
	}
	class = class.DeepCopy()
	metav1.SetMetaDataAnnotation(&class.ObjectMeta, names.DevicePluginNodesAnnotation, list)
	if list == "" {
		delete(class.Annotations, names.DevicePluginNodesAnnotation)
	}
	if _, err := d.Clients.Core.ResourceV1().DeviceClasses().Update(ctx, class, metav1.UpdateOptions{}); err != nil {
		return fmt.Errorf("list the device plugin's nodes: %w", err)
	}
	return nil
}
