# Objects that a cluster may hold. Never edit this file: give new fields a file of their own.
apiVersion: gpu.resource.intel.com/v1alpha2
kind: GpuQuota
spec:
  hard: {memory: 32Gi, millicores: 2500, vfs: 0}
status:
  used: {memory: 6Gi, millicores: 375, vfs: 2}
  allocated: {memory: 4Gi, millicores: 250, vfs: 1}
  admitted:
    - {key: train, claimUID: 7f3b1d52-8a64-4b7c-b1e2-5a9d3e4f4444, claimVersion: "812", amounts: {memory: 2Gi, millicores: 125, vfs: 1}, time: "2026-01-01T00:00:00Z"}
