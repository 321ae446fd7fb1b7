package quota

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// Fitting returns the pods whose claims have yet to be made from templates, and would now be admitted.
// The oldest are served first. template returns nil for one that does not exist.
func Fitting(ctx context.Context, quotas []v1alpha2.GpuQuota, pods []corev1.Pod, template func(name string) *resourceapi.ResourceClaimTemplate, prices *Prices) (fitting []corev1.Pod) {
	var promised Amounts
	for _, pod := range slices.SortedFunc(slices.Values(pods), func(a, b corev1.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	}) {
		var asked Amounts
		for _, wanted := range pod.Spec.ResourceClaims {
			if _, _, err := resourceclaim.Name(&pod, &wanted); !errors.Is(err, resourceclaim.ErrClaimNotFound) {
				continue
			}
			if found := template(*wanted.ResourceClaimTemplateName); found != nil {
				asked = asked.plus(prices.Most(ctx, found.Spec.Spec))
			}
		}
		refuses := func(quota v1alpha2.GpuQuota) bool {
			return check(&quota, AmountsOf(quota.Status.Used).plus(promised), asked) != nil
		}
		if asked != (Amounts{}) && pod.DeletionTimestamp == nil && !slices.ContainsFunc(quotas, refuses) {
			fitting, promised = append(fitting, pod), promised.plus(asked)
		}
	}
	return fitting
}
