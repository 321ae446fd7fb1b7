package controller

import (
	"context"
	"testing"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func TestWhyWholeOnly(t *testing.T) {
	offering := func(mode v1alpha2.Mode, message string) *v1alpha2.GpuAllocationState {
		state := &v1alpha2.GpuAllocationState{StatusMessage: message}
		state.Spec.AllocatableDevices = map[string]v1alpha2.AllocatableGpu{"gpu": {Offers: []v1alpha2.Offer{{Mode: mode}}}}
		return state
	}
	old := offering(v1alpha2.ModeWhole, "GPUs: 1; shares and VFs are off: it is old; more trouble")
	stopped := offering(v1alpha2.ModeWhole, "the plugin has stopped")

	assert.Equal(t, "", whyWholeOnly())
	assert.Equal(t, "", whyWholeOnly(&v1alpha2.GpuAllocationState{}))
	assert.Equal(t, "", whyWholeOnly(old, offering(v1alpha2.ModeShared, "")))
	assert.Equal(t, "shares and VFs are off: it is old", whyWholeOnly(stopped, old))
	assert.Equal(t, "no node offers shares or VFs now", whyWholeOnly(stopped))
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
