//go:build bench

package bench

import (
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
)

// startLeastPlanner has none of the driver's code or policies, and does the least that steers a stock scheduler: it
// nominates the nodes in turn, and lifts a gate. It returns the pod with that gate, which nothing else has to add.
func (p plane) startLeastPlanner(pod *corev1.Pod) *corev1.Pod {
	ctx, pods, changes := p.b.Context(), p.Core.CoreV1().Pods(tenant), p.watchPodsFor(time.Hour)
	steer := func(name, node string) error {
		nomination := fmt.Appendf(nil, `{"status":{"nominatedNodeName":%q}}`, node)
		if _, err := pods.Patch(ctx, name, types.StrategicMergePatchType, nomination, metav1.PatchOptions{}, "status"); err != nil {
			return err
		}
		return errorOf(pods.Patch(ctx, name, types.StrategicMergePatchType, []byte(`{"spec":{"schedulingGates":null}}`), metav1.PatchOptions{}))
	}
	var reader sync.WaitGroup
	var writers errgroup.Group
	writers.SetLimit(16)
	reader.Go(func() {
		seen := sets.New[types.UID]()
		for change := range changes.ResultChan() {
			pod, isPod := change.Object.(*corev1.Pod)
			if isPod && change.Type == watch.Modified && len(pod.Spec.SchedulingGates) > 0 && len(pod.Status.ResourceClaimStatuses) > 0 && !seen.Has(pod.UID) {
				node := nodeName(seen.Insert(pod.UID).Len() % schedulingNodes)
				writers.Go(func() error { return steer(pod.Name, node) })
			}
		}
	})
	p.b.Cleanup(func() {
		changes.Stop()
		reader.Wait()
		p.must(writers.Wait())
	})
	gated := pod.DeepCopy()
	gated.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/least"}}
	return gated
}
