package quota

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// borrowerName is also in the controller's role, which may delete no other quota.
const borrowerName = "intel-gpu-dra-borrower"

// ForBorrower returns a quota that limits nothing. It makes the scheduler wait for the planner's word, without
// which the namespace's pods would take all spare room before anyone else has their turn.
func ForBorrower(namespace string) *v1alpha2.GpuQuota {
	return &v1alpha2.GpuQuota{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: borrowerName}}
}

// Needless returns the quotas from ForBorrower that are of no more use. One that an admin has edited is theirs.
func Needless(quotas []*v1alpha2.GpuQuota) (needless []*v1alpha2.GpuQuota) {
	counts := map[string]int{}
	for _, object := range quotas {
		counts[object.Namespace]++
	}
	lends := slices.ContainsFunc(quotas, func(object *v1alpha2.GpuQuota) bool { return GuaranteeOf(object).Exists() })
	for _, object := range quotas {
		if object.Name == borrowerName && object.Spec == (v1alpha2.GpuQuotaSpec{}) && (!lends || counts[object.Namespace] > 1) {
			needless = append(needless, object)
		}
	}
	return needless
}
