package installation

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
)

// wasAppliedByHand catches a chart that was rendered with a look at the cluster, and so has its hooks.
// name is empty if no Job runs this.
func wasAppliedByHand(ctx context.Context, clients kube.Clients, namespace, name string) (bool, error) {
	if name == "" {
		return false, nil
	}
	job, err := clients.Core.BatchV1().Jobs(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return false, fmt.Errorf("find out who started the hook: %w", err)
	}
	byHand := slices.ContainsFunc(job.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return strings.HasPrefix(entry.Manager, "kubectl") })
	if byHand {
		klog.FromContext(ctx).Info("This Job was applied with the rest of a rendered chart, and is no uninstall")
	}
	return byHand, nil
}
