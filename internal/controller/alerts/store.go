package alerts

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	typed "github.com/intelgpudra/intel-gpu-dra/pkg/generated/clientset/versioned/typed/gpu/v1alpha2"
)

// store writes decisions to the GpuAllocationStates.
type store struct {
	client typed.GpuAllocationStateInterface
	events record.EventRecorder
	clock  clock.PassiveClock
}

// apply makes at most one write. It may be repeated after an error.
func (s *store) apply(ctx context.Context, node string, alerts []alert) error {
	// A few seconds in all: the plugin and the leader write often while pods start.
	backoff := wait.Backoff{Steps: 12, Duration: 10 * time.Millisecond, Factor: 1.5, Jitter: 1}
	err := retry.RetryOnConflict(backoff, func() error { return s.try(ctx, node, alerts) })
	if apierrors.IsNotFound(err) {
		klog.FromContext(ctx).Info("Dropped the alerts of a node that has no GpuAllocationState", "node", node)
		return nil
	}
	return err
}

// try reads from the API server, since a cache could miss what another replica has just written.
func (s *store) try(ctx context.Context, node string, alerts []alert) error {
	state, err := s.client.Get(ctx, node, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("get GpuAllocationState %s: %w", node, err)
	}
	d := decide(state.Spec, alerts, s.clock.Now())

	patch := kube.SetIfChanged(nil, "/spec/alerts", state.Spec.Alerts, d.records)
	patch = kube.SetIfChanged(patch, "/spec/taintedDevices", state.Spec.TaintedDevices, d.taints)
	if len(patch) > 0 {
		if _, err := s.client.Patch(ctx, node, types.JSONPatchType, patch.IfVersion(state.ResourceVersion).Bytes(), metav1.PatchOptions{}); err != nil {
			return fmt.Errorf("patch GpuAllocationState %s: %w", node, err)
		}
	}

	logger := klog.FromContext(ctx).WithValues("node", node)
	logDropped(logger, d.dropped)
	for _, r := range d.added {
		logger.Info("An alert has tainted a GPU", "gpu", r.uid, "alert", r.name)
		s.events.Eventf(state, corev1.EventTypeWarning, "AlertFiring", "Alert %q has tainted GPU %s", r.name, r.uid)
	}
	for _, r := range d.removed {
		logger.Info("An alert no longer taints a GPU", "gpu", r.uid, "alert", r.name)
		s.events.Eventf(state, corev1.EventTypeNormal, "AlertResolved", "Alert %q no longer taints GPU %s", r.name, r.uid)
	}
	return nil
}

func logDropped(logger klog.Logger, dropped []error) {
	for _, why := range dropped {
		logger.Info("Dropped an alert", "reason", why.Error())
	}
}
