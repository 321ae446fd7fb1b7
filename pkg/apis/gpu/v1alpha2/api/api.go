// Package api offers constants, defaults and a client-backed GpuAllocationState on top of the
// v1alpha2 types. It keeps the names and meanings of the helper package that went with Intel's
// classic DRA driver, so that programs written against that one need only new import paths.
package api

import "github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"

// The API group and version.
const (
	APIGroupName string = v1alpha2.GroupName
	APIVersion   string = v1alpha2.Version
)

// Device and allocation types. They are untyped, to fit both string and v1alpha2.GpuType.
const (
	GpuDeviceType     = "gpu"
	VfDeviceType      = "vf"
	AnyDeviceType     = "any"
	UnknownDeviceType = "unknown"
	MonitorAllocType  = "monitor"
)

// The kinds of the parameter objects.
const (
	GpuClaimParametersKind = "GpuClaimParameters"
	GpuClassParametersKind = "GpuClassParameters"
)

// The values of a GpuAllocationState's status.
const (
	GpuAllocationStateStatusReady    = "Ready"
	GpuAllocationStateStatusNotReady = "NotReady"
)

// NewVFUID is the UID of a VF that was reserved before it existed.
const NewVFUID = ""

// Aliases, so that most programs need import only this package.
type (
	// AllocatableGpu is a GPU or a VF of a node.
	AllocatableGpu = v1alpha2.AllocatableGpu
	// AllocatedGpu is what a claim holds of one device.
	AllocatedGpu = v1alpha2.AllocatedGpu
	// AllocatedGpus lists the devices of one claim.
	AllocatedGpus = v1alpha2.AllocatedGpus
	// AllocatedClaim is the reservation of one claim.
	AllocatedClaim = v1alpha2.AllocatedClaim
	// AllocatedClaims maps claim UIDs to reservations.
	AllocatedClaims = v1alpha2.AllocatedClaims
	// PreparedClaim lists the prepared devices of one claim.
	PreparedClaim = v1alpha2.PreparedClaim
	// PreparedClaims maps claim UIDs to their prepared devices.
	PreparedClaims = v1alpha2.PreparedClaims
	// TaintedGpu says why a device takes no new claims.
	TaintedGpu = v1alpha2.TaintedGpu
	// TaintedDevices maps device UIDs to their taints.
	TaintedDevices = v1alpha2.TaintedDevices
	// DeviceSelector admits GPUs to a class.
	DeviceSelector = v1alpha2.DeviceSelector
	// GpuAllocationStateSpec lists the devices of one node, and who holds them.
	GpuAllocationStateSpec = v1alpha2.GpuAllocationStateSpec
	// GpuClaimParameters describes a claim.
	GpuClaimParameters = v1alpha2.GpuClaimParameters
	// GpuClaimParametersList is a list of GpuClaimParameters.
	GpuClaimParametersList = v1alpha2.GpuClaimParametersList
	// GpuClaimParametersSpec says which devices a pod needs.
	GpuClaimParametersSpec = v1alpha2.GpuClaimParametersSpec
	// GpuClassParameters describes a class.
	GpuClassParameters = v1alpha2.GpuClassParameters
	// GpuClassParametersList is a list of GpuClassParameters.
	GpuClassParametersList = v1alpha2.GpuClassParametersList
	// GpuClassParametersSpec says which devices a class gives.
	GpuClassParametersSpec = v1alpha2.GpuClassParametersSpec
)

// DefaultGpuClaimParametersSpec asks for one whole GPU.
func DefaultGpuClaimParametersSpec() *GpuClaimParametersSpec {
	return &GpuClaimParametersSpec{Count: 1, Type: GpuDeviceType}
}

// DefaultGpuClassParametersSpec admits every GPU, not shared.
func DefaultGpuClassParametersSpec() *GpuClassParametersSpec {
	return &GpuClassParametersSpec{DeviceSelector: []DeviceSelector{{Type: GpuDeviceType, Name: "*"}}}
}

// AllocatedFromAllocatable books the claim's amounts of source if shared, and otherwise all of it.
// VFIndex and Profile stay zero.
func AllocatedFromAllocatable(source *AllocatableGpu, claimParams *GpuClaimParametersSpec, shared bool) AllocatedGpu {
	allocated := AllocatedGpu{
		UID:        source.UID,
		ParentUID:  source.ParentUID,
		Type:       source.Type,
		Memory:     source.Memory,
		Millicores: source.Millicores,
	}
	if shared {
		allocated.Memory, allocated.Millicores = claimParams.Memory, claimParams.Millicores
	}
	return allocated
}
