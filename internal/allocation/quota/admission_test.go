package quota_test

import (
	"errors"
	"testing"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/quota"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func allocated(uid types.UID, device string, share types.UID) *resourceapi.ResourceClaim {
	return &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{UID: uid}, Status: resourceapi.ResourceClaimStatus{Allocation: &resourceapi.AllocationResult{
		Devices: resourceapi.DeviceAllocationResult{Results: []resourceapi.DeviceRequestAllocationResult{{Driver: names.Driver, Pool: "n", Device: device, ShareID: &share}}},
	}}}
}

func TestOnlyTheVeryAllocationThatEachQuotaListsIsAdmitted(t *testing.T) {
	claim := allocated("claim", "a", "1")
	id := quota.AllocationID("n", claim)
	assert.Equal(t, "n", quota.NodeOf(id))
	listing, silent := limit("listing", v1alpha2.GpuAmounts{}), limit("silent", v1alpha2.GpuAmounts{})
	listing.Status.AdmittedAllocations = []string{id}
	quotas := []*v1alpha2.GpuQuota{listing}

	assert.NoError(t, errors.Join(quota.CheckAdmitted(nil, "n", claim), quota.CheckAdmitted(quotas, "n", claim)))
	assert.ErrorContains(t, quota.CheckAdmitted(append(quotas, silent), "n", claim), "no room in GpuQuota silent")
	for name, err := range map[string]error{
		"another node":   quota.CheckAdmitted(quotas, "m", claim),
		"another claim":  quota.CheckAdmitted(quotas, "n", allocated("other", "a", "1")),
		"another device": quota.CheckAdmitted(quotas, "n", allocated("claim", "b", "1")),
		"another share":  quota.CheckAdmitted(quotas, "n", allocated("claim", "a", "2")),
	} {
		if !errors.Is(err, quota.ErrNotAdmitted) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAQuotaIsOverdrawnOnlyByWhatIsAllocated(t *testing.T) {
	object := limit("team", v1alpha2.GpuAmounts{GPUs: new(int64(1))})
	assert.Equal(t, false, quota.IsCounted(object))
	object.Status.Used = quota.Amounts{}.Stored()
	assert.Equal(t, true, quota.IsCounted(object))

	object.Status.Used, object.Status.Allocated = quota.Amounts{quota.GPUs: 2}.Stored(), quota.Amounts{quota.Millicores: 1000, quota.GPUs: 1}.Stored()
	assert.Equal(t, false, quota.IsOverdrawn(object))
	object.Status.Allocated = object.Status.Used
	assert.Equal(t, true, quota.IsOverdrawn(object))
}
