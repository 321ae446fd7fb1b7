package kube

import (
	"cmp"
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// gatePage is how many pods LiftGates has in memory at a time.
const gatePage = 100

// LiftGates lifts the planner's gate from every pod, and returns how many had it. A pod that refuses holds up no other.
func (c Clients) LiftGates(ctx context.Context) (gated int, first error) {
	for options := (metav1.ListOptions{FieldSelector: Unscheduled, Limit: gatePage}); ; {
		page, err := c.Core.CoreV1().Pods(metav1.NamespaceAll).List(ctx, options)
		if err != nil {
			return gated, fmt.Errorf("list the pods that wait: %w", err)
		}
		for i := range page.Items {
			if pod := &page.Items[i]; IsGated(pod) {
				gated++
				if _, err := c.LiftGate(ctx, pod); !apierrors.IsNotFound(err) {
					first = cmp.Or(first, err)
				}
			}
		}
		if options.Continue = page.Continue; options.Continue == "" {
			return gated, first
		}
	}
}
