package controller

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	coreinformers "k8s.io/client-go/informers/core/v1"
	resourceinformers "k8s.io/client-go/informers/resource/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/intelgpudra/intel-gpu-dra/internal/program/metrics"
	gpuv1alpha2 "github.com/intelgpudra/intel-gpu-dra/pkg/generated/informers/externalversions/gpu/v1alpha2"
)

// unscheduled is a field selector for pods.
const unscheduled = "status.phase=Pending,spec.nodeName="

// environment is what the reconcilers share.
type environment struct {
	Config
	resources resourceinformers.Interface
	gpus      gpuv1alpha2.Interface
	// states is for the driver's namespace alone: a GpuAllocationState elsewhere means nothing.
	states      gpuv1alpha2.TypedGpuAllocationStateInformer
	core        coreinformers.Interface
	waitingPods cache.TypedSharedIndexInformer[*corev1.Pod]
	catalog     *catalog
	events      record.EventRecorder
	operations  metrics.Operations
}

// Class implements compile.Cluster.
func (e environment) Class(name string) *resourceapi.DeviceClass {
	class, _ := e.resources.DeviceClasses().Lister().Get(name)
	return class
}

func (e environment) quotaNamespaces() []string {
	namespaces := sets.New[string]()
	all, _ := e.gpus.GpuQuotas().Lister().List(labels.Everything())
	for _, object := range all {
		namespaces.Insert(object.Namespace)
	}
	return sets.List(namespaces)
}

func (e environment) unscheduledPods(ctx context.Context, namespace string) ([]corev1.Pod, error) {
	list, err := e.Clients.Core.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{FieldSelector: unscheduled})
	if err != nil {
		return nil, fmt.Errorf("list pods: %w", err)
	}
	return list.Items, nil
}
