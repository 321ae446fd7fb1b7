package quota

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// ConditionRoom is set on a pod so that Kubernetes tries at once to make its claims. Its own retries come
// to be 16 minutes apart.
const ConditionRoom = v1alpha2.GroupName + "/QuotaAvailable"

// Waiting is what a namespace has of pods and their claims.
type Waiting struct {
	Pods      []corev1.Pod
	Claims    []*resourceapi.ResourceClaim
	Templates []*resourceapi.ResourceClaimTemplate
}

func lastWoken(pod corev1.Pod) time.Time {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == ConditionRoom {
			return condition.LastTransitionTime.Time
		}
	}
	return time.Time{}
}

// unmade returns what a pod's missing claims would cost, or nothing if one of them has no template.
func (w Waiting) unmade(ctx context.Context, pod *corev1.Pod, prices *Prices) (asked Amounts) {
	for _, wanted := range pod.Spec.ResourceClaims {
		// A pod's status names its claims only once all of them exist.
		if wanted.ResourceClaimTemplateName == nil || slices.ContainsFunc(w.Claims, func(claim *resourceapi.ResourceClaim) bool {
			return metav1.IsControlledBy(claim, pod) && claim.Annotations[resourceapi.PodResourceClaimAnnotation] == wanted.Name
		}) {
			continue
		}
		i := slices.IndexFunc(w.Templates, func(t *resourceapi.ResourceClaimTemplate) bool { return t.Name == *wanted.ResourceClaimTemplateName })
		if i < 0 {
			return Amounts{}
		}
		asked = asked.plus(prices.Most(ctx, w.Templates[i].Spec.Spec))
	}
	return asked
}

// Fitting returns the pods whose claims have yet to be made from templates, and would now be admitted.
// The oldest are served first, but one that was woken in vain goes to the back: something else refuses it.
func (w Waiting) Fitting(ctx context.Context, quotas []v1alpha2.GpuQuota, prices *Prices) (fitting []corev1.Pod) {
	var promised Amounts
	for _, pod := range slices.SortedFunc(slices.Values(w.Pods), func(a, b corev1.Pod) int {
		return cmp.Or(lastWoken(a).Compare(lastWoken(b)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	}) {
		asked := w.unmade(ctx, &pod, prices)
		refuses := func(quota v1alpha2.GpuQuota) bool {
			return check(&quota, AmountsOf(quota.Status.Used).plus(promised), asked) != nil
		}
		if asked != (Amounts{}) && pod.DeletionTimestamp == nil && !slices.ContainsFunc(quotas, refuses) {
			fitting, promised = append(fitting, pod), promised.plus(asked)
		}
	}
	return fitting
}
