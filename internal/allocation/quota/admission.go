package quota

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// ConditionRoom is False on a pod that waits for a GpuQuota, and True once it no longer does.
const ConditionRoom = v1alpha2.GroupName + "/QuotaAvailable"

// ErrNotAdmitted is why an allocation is not reserved.
var ErrNotAdmitted = errors.New("its allocation has no room in GpuQuota")

// IsCounted reports whether a quota's status has its totals.
func IsCounted(quota *v1alpha2.GpuQuota) bool { return quota.Status.Used != v1alpha2.GpuAmounts{} }

// IsOverdrawn reports whether more is allocated than a quota allows.
func IsOverdrawn(quota *v1alpha2.GpuQuota) bool {
	_, lacks := new(Account).Lacks([]*v1alpha2.GpuQuota{quota}, AmountsOf(quota.Status.Allocated))
	return lacks
}

// AllocationID names what a claim is allocated on a node. A claim keeps its UID when it is allocated anew.
func AllocationID(node string, claim *resourceapi.ResourceClaim) string {
	hash := sha256.New()
	for _, result := range ledger.Results(claim) {
		_, _ = fmt.Fprintln(hash, result.Pool, result.Device, ptr.Deref(result.ShareID, ""))
	}
	return fmt.Sprintf("%s/%s/%x", node, claim.UID, hash.Sum(nil)[:8])
}

// NodeOf returns the node in an AllocationID.
func NodeOf(allocationID string) string {
	node, _, _ := strings.Cut(allocationID, "/")
	return node
}

// CheckAdmitted refuses an allocation unless each of its namespace's quotas lists it.
func CheckAdmitted(quotas []*v1alpha2.GpuQuota, node string, claim *resourceapi.ResourceClaim) error {
	for _, quota := range quotas {
		if !slices.Contains(quota.Status.AdmittedAllocations, AllocationID(node, claim)) {
			return fmt.Errorf("%w %s", ErrNotAdmitted, quota.Name)
		}
	}
	return nil
}
