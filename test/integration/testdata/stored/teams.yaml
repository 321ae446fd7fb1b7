# Objects that a cluster may hold. Never edit this file: give new fields a file of their own.
apiVersion: gpu.resource.intel.com/v1alpha2
kind: GpuQuota
spec:
  guaranteed: {memory: 4Gi, millicores: 250, vfs: 1, gpus: 1}
  idleAfter: 1h30m0s
status:
  used: {memory: 6Gi, millicores: 375, vfs: 0, gpus: 2}
  borrowed: {memory: 2Gi, millicores: 125, vfs: 0, gpus: 1}
  conditions:
    - {type: GuaranteesFit, status: "False", reason: Overcommitted, message: too much is guaranteed, observedGeneration: 1, lastTransitionTime: "2026-01-01T00:00:00Z"}
---
apiVersion: gpu.resource.intel.com/v1alpha2
kind: GpuAllocationState
status: Ready
spec:
  holds:
    1c0e6f0a-3f6b-4f0e-9d55-0a1b2c3d5555:
      namespace: ml
      name: urgent
      gpus: ["0000:03:00.0-0x56c0"]
      victims:
        - {namespace: batch, name: borrower, uid: 9b2d7c44-51aa-4e0b-8c1f-6e7f8a9b6666, reason: Reclaimed}
        - {namespace: batch, name: filler, uid: 9b2d7c44-51aa-4e0b-8c1f-6e7f8a9b6667, reason: Preempted}
        - {namespace: lab, name: notebook-0, uid: 9b2d7c44-51aa-4e0b-8c1f-6e7f8a9b6668, reason: EvictedIdle, ownerUID: 4d5e6f70-1a2b-4c3d-8e9f-0a1b2c3d7777}
        - {namespace: web, name: api, uid: 9b2d7c44-51aa-4e0b-8c1f-6e7f8a9b6669, reason: Moved, ownerUID: 4d5e6f70-1a2b-4c3d-8e9f-0a1b2c3d7778}
      until: "2026-01-01T00:01:30Z"
