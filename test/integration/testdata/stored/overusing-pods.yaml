# Objects that a cluster may hold. Never edit this file: give new fields a file of their own.
apiVersion: gpu.resource.intel.com/v1alpha2
kind: GpuAllocationState
status: Ready
spec:
  overusingPods:
    0b0e6c0e-51f4-4f0b-9d3c-6a1f7c2d3333: {claim: 7f3b1d52-8a64-4b7c-b1e2-5a9d3e4f4444, cause: claim train has been over its memory}
