package plugin

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	coreinformers "k8s.io/client-go/informers/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/usage"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
)

// nodePods is a cache of the node's pods, as trim leaves them.
type nodePods struct {
	corelisters.PodLister
	synced func() bool
}

// watchPods does not wait for the cache to fill: claims are served without it.
func (e *environment) watchPods(ctx context.Context) error {
	informer := coreinformers.NewTypedFilteredPodInformer(e.Clients.Core, metav1.NamespaceAll, 0, nil, func(options *metav1.ListOptions) {
		options.FieldSelector = fields.OneTermEqualSelector("spec.nodeName", e.NodeName).String()
	})
	if err := kube.Trim(informer, trim); err != nil {
		return fmt.Errorf("watch pods: %w", err)
	}
	if _, err := informer.AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[*corev1.Pod]{DeleteFunc: kube.IfKnown(e.noteDeletion)}); err != nil {
		return fmt.Errorf("watch pods: %w", err)
	}
	go informer.RunWithContext(ctx)
	e.pods = nodePods{corelisters.NewPodLister(informer.GetIndexer()), informer.HasSynced}
	return nil
}

// trim also keeps the UID under which a mirror pod runs.
func trim(pod *corev1.Pod) *corev1.Pod {
	trimmed := usage.Trim(pod)
	if uid, mirrors := pod.Annotations[corev1.MirrorPodAnnotationKey]; mirrors {
		trimmed.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: uid}
	}
	return trimmed
}

func (e *environment) preparedClaims() usage.Claims {
	current, _ := e.read()
	claims, named := usage.Claims{}, e.gpus.ClaimNames()
	for uid, prepared := range e.gpus.Report().Prepared {
		claims.Add(uid, current.claimName(uid, named[uid]), prepared)
	}
	return claims
}

// runsSince goes by the test on which the controller evicts the pods of a lost claim, so nobody waits
// for a pod that is left alone.
func (e *environment) runsSince(claim string, latest time.Time) bool {
	if !e.pods.synced() {
		return true
	}
	pods, _ := e.pods.List(labels.Everything())
	tenants, _ := e.preparedClaims().Tenants(slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !kube.RunsSince(pod, latest) }))
	for _, tenant := range tenants {
		if slices.ContainsFunc(tenant.Devices, func(device usage.Device) bool { return device.ClaimUID == claim }) {
			return true
		}
	}
	running, err := e.Procfs.Running(e.deletedPods(claim, pods))
	return err != nil || len(running) > 0 || e.checkNoStranger(claim) != nil
}
