package api_test

import (
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
)

func TestConstantsKeepTheirValues(t *testing.T) {
	assert.Equal(t,
		[]string{"gpu.resource.intel.com", "v1alpha2", "gpu", "vf", "any", "unknown", "monitor", "GpuClaimParameters", "GpuClassParameters", "Ready", "NotReady", ""},
		[]string{
			api.APIGroupName, api.APIVersion, api.GpuDeviceType, api.VfDeviceType, api.AnyDeviceType, api.UnknownDeviceType, api.MonitorAllocType,
			api.GpuClaimParametersKind, api.GpuClassParametersKind, api.GpuAllocationStateStatusReady, api.GpuAllocationStateStatusNotReady, api.NewVFUID,
		})
	assert.Equal(t, []v1alpha2.GpuType{"gpu", "vf", "any", "unknown", "monitor"},
		[]v1alpha2.GpuType{api.GpuDeviceType, api.VfDeviceType, api.AnyDeviceType, api.UnknownDeviceType, api.MonitorAllocType})
}

func TestAliasesAreTheTypesThemselves(t *testing.T) {
	assert.Equal(t,
		[]any{
			v1alpha2.AllocatableGpu{}, v1alpha2.AllocatedGpu{}, v1alpha2.AllocatedGpus{}, v1alpha2.AllocatedClaim{}, v1alpha2.AllocatedClaims{},
			v1alpha2.PreparedClaim{}, v1alpha2.PreparedClaims{}, v1alpha2.TaintedGpu{}, v1alpha2.TaintedDevices{}, v1alpha2.DeviceSelector{},
			v1alpha2.GpuAllocationStateSpec{}, v1alpha2.GpuClaimParameters{}, v1alpha2.GpuClaimParametersList{}, v1alpha2.GpuClaimParametersSpec{},
			v1alpha2.GpuClassParameters{}, v1alpha2.GpuClassParametersList{}, v1alpha2.GpuClassParametersSpec{},
		},
		[]any{
			api.AllocatableGpu{}, api.AllocatedGpu{}, api.AllocatedGpus{}, api.AllocatedClaim{}, api.AllocatedClaims{},
			api.PreparedClaim{}, api.PreparedClaims{}, api.TaintedGpu{}, api.TaintedDevices{}, api.DeviceSelector{},
			api.GpuAllocationStateSpec{}, api.GpuClaimParameters{}, api.GpuClaimParametersList{}, api.GpuClaimParametersSpec{},
			api.GpuClassParameters{}, api.GpuClassParametersList{}, api.GpuClassParametersSpec{},
		})
}

func TestDefaults(t *testing.T) {
	assert.Equal(t, &api.GpuClaimParametersSpec{Count: 1, Type: "gpu"}, api.DefaultGpuClaimParametersSpec())
	assert.Equal(t, &api.GpuClassParametersSpec{DeviceSelector: []api.DeviceSelector{{Type: "gpu", Name: "*"}}}, api.DefaultGpuClassParametersSpec())
}

func TestOnlyASharedDeviceIsBookedAtTheClaimsAmounts(t *testing.T) {
	source := &api.AllocatableGpu{UID: "vf", ParentUID: "gpu", Type: "vf", Memory: 4000, Millicores: 250, VFIndex: 3}
	claim := &api.GpuClaimParametersSpec{Type: "any", Memory: 100, Millicores: 10}
	assert.Equal(t, api.AllocatedGpu{UID: "vf", ParentUID: "gpu", Type: "vf", Memory: 100, Millicores: 10}, api.AllocatedFromAllocatable(source, claim, true))
	assert.Equal(t, api.AllocatedGpu{UID: "vf", ParentUID: "gpu", Type: "vf", Memory: 4000, Millicores: 250}, api.AllocatedFromAllocatable(source, claim, false))
}
