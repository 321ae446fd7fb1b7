# Objects that a cluster may hold. Never edit this file: give new fields a file of their own.
apiVersion: gpu.resource.intel.com/v1alpha2
kind: GpuAllocationState
status: Ready
spec:
  idlePods:
    0b0e6c0e-51f4-4f0b-9d3c-6a1f7c2d3333: "2026-01-01T00:00:00Z"
