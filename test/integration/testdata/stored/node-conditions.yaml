apiVersion: gpu.resource.intel.com/v1alpha2
kind: GpuAllocationState
spec: {}
status: NotReady
statusMessage: the plugin has stopped
conditions:
  - {type: Ready, status: "False", reason: Stopped, message: the plugin has stopped, lastTransitionTime: "2026-12-30T00:00:00Z"}
  - {type: Cleared, status: "True", reason: Stopped, message: "", lastTransitionTime: "2026-12-30T00:00:00Z"}
