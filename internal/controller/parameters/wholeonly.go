package parameters

import (
	"cmp"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// whyWholeOnly is empty unless nodes offer GPUs, and all of them only whole.
func whyWholeOnly(states ...*v1alpha2.GpuAllocationState) string {
	var sharingOff, fallback string
	for _, state := range states {
		for _, offer := range offersOf(state) {
			if offer.Mode != v1alpha2.ModeWhole {
				return ""
			}
			fallback = "no node offers shares or VFs now"
		}
		sharing := meta.FindStatusCondition(state.Conditions, v1alpha2.ConditionSharingAvailable)
		if sharing != nil && sharing.Status == metav1.ConditionFalse {
			sharingOff = max(sharingOff, names.SharingOff+sharing.Message)
		}
	}
	return cmp.Or(sharingOff, fallback)
}

// asksForCapacity reports whether an API server without consumable capacity would strip the spec.
func asksForCapacity(spec *resourceapi.ResourceClaimSpec) bool {
	return slices.ContainsFunc(spec.Devices.Requests, func(request resourceapi.DeviceRequest) bool {
		return slices.ContainsFunc(ledger.WaysOf(request), func(sub resourceapi.DeviceSubRequest) bool { return sub.Capacity != nil })
	})
}

func offersOf(state *v1alpha2.GpuAllocationState) map[string]v1alpha2.Offer {
	offers := map[string]v1alpha2.Offer{}
	for _, gpu := range state.Spec.AllocatableDevices {
		for _, offer := range gpu.Offers {
			offers[offer.Name] = offer
		}
	}
	return offers
}
