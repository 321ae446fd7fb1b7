// Package installation does the work of the Helm chart's hooks, and clears away what an earlier release has left.
package installation

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
)

// AllowPrivileged lets a namespace run privileged pods, such as the plugin's.
func AllowPrivileged(ctx context.Context, clients kube.Clients, namespace string) error {
	patch := `{"metadata":{"labels":{"pod-security.kubernetes.io/enforce":"privileged"}}}`
	if _, err := clients.Core.CoreV1().Namespaces().Patch(ctx, namespace, types.MergePatchType, []byte(patch), metav1.PatchOptions{}); err != nil {
		return fmt.Errorf("label namespace %s: %w", namespace, err)
	}
	return nil
}
