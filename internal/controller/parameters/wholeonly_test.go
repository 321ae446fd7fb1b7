package parameters

import (
	"context"
	"testing"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func TestWhyWholeOnly(t *testing.T) {
	offering := func(mode v1alpha2.Mode, conditions ...metav1.Condition) *v1alpha2.GpuAllocationState {
		state := &v1alpha2.GpuAllocationState{Conditions: conditions}
		state.Spec.AllocatableDevices = map[string]v1alpha2.AllocatableGpu{"gpu": {Offers: []v1alpha2.Offer{{Mode: mode}}}}
		return state
	}
	old := offering(v1alpha2.ModeWhole, metav1.Condition{Type: v1alpha2.ConditionSharingAvailable, Status: metav1.ConditionFalse, Message: "it is old"})
	silent := offering(v1alpha2.ModeWhole)
	able := offering(v1alpha2.ModeWhole, metav1.Condition{Type: v1alpha2.ConditionSharingAvailable, Status: metav1.ConditionTrue, Message: "fine"})

	assert.Equal(t, "", whyWholeOnly())
	assert.Equal(t, "", whyWholeOnly(&v1alpha2.GpuAllocationState{}))
	assert.Equal(t, "", whyWholeOnly(old, offering(v1alpha2.ModeShared)))
	assert.Equal(t, "shares and VFs are off: it is old", whyWholeOnly(silent, old))
	assert.Equal(t, "no node offers shares or VFs now", whyWholeOnly(silent, able))
}

func TestWhatMayHaveLostItsAmountsIsReplacedOnceSharingWorks(t *testing.T) {
	params := &v1alpha2.GpuClaimParameters{ObjectMeta: metav1.ObjectMeta{Name: "gpus", UID: "now"}}
	amounts := &resourceapi.CapacityRequirements{}
	for name, c := range map[string]struct {
		request  resourceapi.DeviceRequest
		replaced bool
	}{
		"a share":     {resourceapi.DeviceRequest{Exactly: &resourceapi.ExactDeviceRequest{Capacity: amounts}}, true},
		"a VF":        {resourceapi.DeviceRequest{FirstAvailable: []resourceapi.DeviceSubRequest{{Capacity: amounts}}}, true},
		"a whole GPU": {resourceapi.DeviceRequest{Exactly: &resourceapi.ExactDeviceRequest{}}, false},
	} {
		t.Run(name, func(t *testing.T) {
			spec := &resourceapi.ResourceClaimSpec{Devices: resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{c.request}}}
			var replaced bool
			generated := child{wholeOnly: true, remove: func(context.Context, string, metav1.DeleteOptions) error { replaced = true; return nil }}
			generated.create = func(created metav1.ObjectMeta, _ metav1.CreateOptions) error {
				generated.existing = &created
				return nil
			}
			assert.NoError(t, generated.sync(t.Context(), params, spec))
			assert.NoError(t, generated.sync(t.Context(), params, spec))
			assert.Equal(t, false, replaced)

			generated.wholeOnly = false
			assert.NoError(t, generated.sync(t.Context(), params, spec))
			assert.Equal(t, c.replaced, replaced)
		})
	}
}
