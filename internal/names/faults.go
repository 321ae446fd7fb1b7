package names

import "github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"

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
