package quota

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const (
	// Exceeded starts every refusal.
	Exceeded = "exceeded GpuQuota "
	// AdmissionLifetime outlasts the 34 s after which the API server gives up on a write.
	AdmissionLifetime = time.Minute
	// maxAdmitted keeps a quota's status small.
	maxAdmitted = 1000
)

// Change is the creation or the allocation of a claim.
type Change struct {
	Claim   *resourceapi.ResourceClaim
	Amounts Amounts
	// ByKubernetes is true if the control plane makes the change. Only then is the claim's owner believed.
	ByKubernetes bool
}

func (c Change) isAllocation() bool { return c.Claim.Status.Allocation != nil }

// key lets a retry take the place of a try that failed after it was admitted.
func (c Change) key() string {
	owner, annotations := metav1.GetControllerOfNoCopy(c.Claim), c.Claim.Annotations
	switch podClaim := annotations[resourceapi.PodResourceClaimAnnotation] + annotations[resourceapi.ExtendedResourceClaimAnnotation]; {
	case c.isAllocation():
		return fmt.Sprintf("%s@%s", c.Claim.UID, c.Claim.ResourceVersion)
	case c.ByKubernetes && owner != nil && owner.Kind == "Pod" && podClaim != "":
		return fmt.Sprintf("%.36s/%.63s", owner.UID, podClaim)
	}
	return c.Claim.Name
}

// IsCounted reports whether a quota's status has its totals.
func IsCounted(quota *v1alpha2.GpuQuota) bool { return quota.Status.Used != v1alpha2.GpuAmounts{} }

// Admit returns a counted quota's status with a change booked.
func Admit(quota *v1alpha2.GpuQuota, change Change, now time.Time) (v1alpha2.GpuQuotaStatus, error) {
	status := *quota.Status.DeepCopy()
	admission, total := v1alpha2.GpuAdmission{Key: change.key(), ClaimUID: change.Claim.UID, Time: metav1.NewTime(now)}, &status.Used
	if change.isAllocation() {
		admission.ClaimVersion, total = change.Claim.ResourceVersion, &status.Allocated
	}
	var earlier Amounts
	if i := slices.IndexFunc(status.Admitted, func(a v1alpha2.GpuAdmission) bool { return a.Key == admission.Key }); i >= 0 {
		earlier, status.Admitted = AmountsOf(status.Admitted[i].Amounts), slices.Delete(status.Admitted, i, i+1)
	}
	// The earlier try may yet be the one that is stored.
	others, booked := AmountsOf(*total).plus(earlier.times(-1)), change.Amounts.atLeast(earlier)
	if err := check(quota, others, change.Amounts); err != nil {
		return quota.Status, err
	}
	if len(status.Admitted) >= maxAdmitted {
		return quota.Status, fmt.Errorf("GpuQuota %s has %d claims under way; try again", quota.Name, maxAdmitted)
	}
	*total, admission.Amounts = others.plus(booked).stored(), booked.stored()
	status.Admitted = append(status.Admitted, admission)
	return status, nil
}

// ErrExceeded is wrapped by every refusal for a limit.
var ErrExceeded = errors.New(Exceeded)

// check lets a claim pass a resource that it does not draw on, even one that is over its limit.
func check(quota *v1alpha2.GpuQuota, used, asked Amounts) error {
	var requested, uses, limits []string
	for r, limit := range Limits(quota) {
		if limit != NoLimit && asked[r] > 0 && used[r]+asked[r] > limit {
			of := func(amount int64) string { return Resource(r).String() + "=" + Resource(r).Format(amount) }
			requested, uses, limits = append(requested, of(asked[r])), append(uses, of(used[r])), append(limits, of(limit))
		}
	}
	if requested == nil {
		return nil
	}
	return fmt.Errorf("%w%s, requested: %s, used: %s, limited: %s",
		ErrExceeded, quota.Name, strings.Join(requested, ","), strings.Join(uses, ","), strings.Join(limits, ","))
}

// Census is a namespace's claims. They must have been read after the quotas that it is applied to: an
// admission that someone has settled is then among them.
type Census struct {
	used, allocated Amounts
	versions        map[types.UID]string
}

// Count prices a namespace's claims.
func Count(ctx context.Context, claims []resourceapi.ResourceClaim, prices *Prices) Census {
	c := Census{versions: map[types.UID]string{}}
	for i := range claims {
		claim := &claims[i]
		amounts := prices.Of(ctx, claim)
		c.versions[claim.UID], c.used = claim.ResourceVersion, c.used.plus(amounts)
		if claim.Status.Allocation != nil {
			c.allocated = c.allocated.plus(amounts)
		}
	}
	return c
}

// Settle returns a status with the census's totals, and with the admissions that may still be stored.
// isDeleted tells a claim that has come and gone from one that has yet to come.
func (c Census) Settle(before v1alpha2.GpuQuotaStatus, isDeleted func(types.UID) bool, now time.Time) v1alpha2.GpuQuotaStatus {
	var open []v1alpha2.GpuAdmission
	for _, admission := range before.Admitted {
		if c.versions[admission.ClaimUID] != admission.ClaimVersion || isDeleted(admission.ClaimUID) || now.Sub(admission.Time.Time) >= AdmissionLifetime {
			continue
		}
		open = append(open, admission)
		if admission.ClaimVersion == "" {
			c.used = c.used.plus(AmountsOf(admission.Amounts))
		} else {
			c.allocated = c.allocated.plus(AmountsOf(admission.Amounts))
		}
	}
	return v1alpha2.GpuQuotaStatus{Used: c.used.stored(), Allocated: c.allocated.stored(), Admitted: open}
}

// Frees reports whether a new status leaves more room for something.
func Frees(before, after v1alpha2.GpuQuotaStatus) bool {
	return !AmountsOf(after.Used).covers(AmountsOf(before.Used))
}
