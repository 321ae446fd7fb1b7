# Objects that a cluster may hold. Never edit this file: give new fields a file of their own.
apiVersion: gpu.resource.intel.com/v1alpha2
kind: GpuClaimParameters
spec: {count: 2, same: [model, numaNode, pcieRoot]}
