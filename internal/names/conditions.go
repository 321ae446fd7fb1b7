package names

import "github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"

// SharingOff comes before the reason for it in messages.
const SharingOff = "shares and VFs are off: "

// ConditionReserved appears in a ResourceClaim's status.devices once the claim has been refused. One that
// never was costs no write.
const ConditionReserved = "Reserved"

// The reasons of ConditionReserved that blame the node, and not the claim.
const (
	ReasonNodeNotReady = "NodeNotReady"
	ReasonVFFailed     = "VFFailed"
)

// FixFor says how to mend the fault that a GpuAllocationState's condition reports. It is empty for other conditions.
func FixFor(conditionType string) string {
	switch conditionType {
	case v1alpha2.ConditionCDIRootWrong:
		return "set the Helm value plugin.cdiRoot to a directory that it reads (cdi_spec_dirs in its configuration)"
	case v1alpha2.ConditionDevicePluginRunning:
		return "remove the device plugin, or exclude its GPUs in plugin.rules"
	case v1alpha2.ConditionMemoryNotEnforced:
		return "enable NRI in the container runtime, and check the Helm value plugin.limits.nriSocket"
	case v1alpha2.ConditionSettingsRefused, v1alpha2.ConditionUsageNotMeasured:
		return "correct the Helm values"
	}
	return ""
}
