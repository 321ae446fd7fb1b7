package v1alpha2

// The conditions of a GpuAllocationState, beside ConditionReady. That one is true when status is Ready, and
// its reason says why not. A stopped plugin leaves the others as they last were, apart from ConditionCleared.
const (
	// ConditionGPUsHealthy is false while a GPU is unhealthy or missing.
	ConditionGPUsHealthy = "GPUsHealthy"
	// ConditionSharingAvailable is false if the cluster lacks what shares and VFs need. The message names it.
	ConditionSharingAvailable = "SharingAvailable"
	// ConditionCleared is true once a plugin that stops or is uninstalled has left no VF or binding of its own.
	ConditionCleared = "Cleared"
)

// These conditions of a GpuAllocationState are present only while they are true. Each is a fault of the
// installation. Its message gives the cause. Its type is also its reason, and that of an Event which adds the fix.
const (
	// ConditionCDIRootWrong means that the container runtime does not find the plugin's CDI specs.
	ConditionCDIRootWrong = "CDIRootWrong"
	// ConditionDevicePluginRunning means that a device plugin hands out the node's GPUs too.
	ConditionDevicePluginRunning = "DevicePluginRunning"
	// ConditionSettingsRefused means that the plugin's ConfigMap is invalid, and the last good one is in force.
	ConditionSettingsRefused = "SettingsRefused"
	// ConditionMemoryNotEnforced means that the plugin cannot set the memory limits that it was asked to.
	ConditionMemoryNotEnforced = "MemoryNotEnforced"
	// ConditionUsageNotMeasured means that the plugin cannot measure what pods use.
	ConditionUsageNotMeasured = "UsageNotMeasured"
)

// Reasons of a GpuAllocationState's conditions.
const (
	// ReasonAsExpected is that of a condition in its usual state.
	ReasonAsExpected = "AsExpected"
	// ReasonStarting means that the plugin has yet to read the node.
	ReasonStarting = "Starting"
	// ReasonKubeletRootWrong means that the kubelet has not registered the plugin.
	ReasonKubeletRootWrong = "KubeletRootWrong"
	// ReasonUninstalling means that the plugin was asked to clear its GPUs.
	ReasonUninstalling = "Uninstalling"
	// ReasonStopped means that the plugin has ended.
	ReasonStopped = "Stopped"
	// ReasonGPUUnhealthy means that a GPU has a Hardware taint.
	ReasonGPUUnhealthy = "GPUUnhealthy"
	// ReasonFeatureMissing means that Kubernetes is too old, or that a feature gate is off.
	ReasonFeatureMissing = "FeatureMissing"
)
