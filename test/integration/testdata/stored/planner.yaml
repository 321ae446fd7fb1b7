# Objects that a cluster may hold. Never edit this file: give new fields a file of their own.
apiVersion: gpu.resource.intel.com/v1alpha2
kind: GpuQuota
spec:
  hard: {gpus: 2}
status:
  used: {memory: 6Gi, millicores: 375, vfs: 0, gpus: 2}
  allocated: {memory: 4Gi, millicores: 250, vfs: 0, gpus: 1}
  admittedPods: [1c0e6f0a-3f6b-4f0e-9d55-0a1b2c3d5555]
  admittedAllocations: [node-1/7f3b1d52-8a64-4b7c-b1e2-5a9d3e4f4444/0123456789abcdef]
  claimsVersion: "812"
  statesVersion: "790"
---
apiVersion: gpu.resource.intel.com/v1alpha2
kind: GpuAllocationState
status: Ready
spec:
  allocatableDevices:
    "0000:03:00.0-0x56c0":
      uid: "0000:03:00.0-0x56c0"
      memory: 14248
      millicores: 1000
      model: "0x56c0"
      type: gpu
      parentuid: ""
      maxvfs: 31
      vfindex: 0
      ecc: true
      balanced: true
  holds:
    1c0e6f0a-3f6b-4f0e-9d55-0a1b2c3d5555:
      namespace: ml
      name: urgent
      gpus: ["0000:03:00.0-0x56c0"]
      victims:
        - {namespace: batch, name: filler, uid: 9b2d7c44-51aa-4e0b-8c1f-6e7f8a9b6666}
      until: "2026-01-01T00:01:30Z"
---
apiVersion: gpu.resource.intel.com/v1alpha2
kind: GpuGate
spec:
  templates: [train]
  claims: [shared]
  resources: [intel.com/gpu]
  classes: [gpu.intel.com]
