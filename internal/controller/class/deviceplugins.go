package class

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
)

// servedBy returns those of Intel's GPU resources that a node has any of.
func servedBy(node *corev1.Node) sets.Set[corev1.ResourceName] {
	served := sets.New[corev1.ResourceName]()
	for name, amount := range node.Status.Allocatable {
		if !amount.IsZero() && strings.HasPrefix(string(name), names.Driver+"/") {
			served.Insert(name)
		}
	}
	return served
}

// listDevicePlugins notes on a DeviceClass the nodes where Intel's device plugin still serves its extended
// resource. The chart's policy for pods with spec.nodeName reads that, and leaves those nodes' pods alone.
func (r *Reconciler) listDevicePlugins(ctx context.Context, name string) error {
	class, _ := r.Classes.Lister().Get(name)
	if class == nil || class.Spec.ExtendedResourceName == nil {
		return nil
	}
	nodes, _ := r.Nodes.Lister().List(labels.Everything())
	served := sets.New[string]()
	for _, node := range nodes {
		if servedBy(node).Has(corev1.ResourceName(*class.Spec.ExtendedResourceName)) {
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
	_, err := r.Clients.Core.ResourceV1().DeviceClasses().Update(ctx, class, metav1.UpdateOptions{})
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("list the device plugin's nodes: %w", err)
	}
	return nil
}
