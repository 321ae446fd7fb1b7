# Objects that a cluster may hold. Never edit this file: give new fields a file of their own.
apiVersion: gpu.resource.intel.com/v1alpha2
kind: GpuAllocationState
status: Ready
spec:
  deviceUses:
    - {offer: 0000-03-00-0-0x56c0-shared, shareID: 7f3b1d52-8a64-4b7c-b1e2-5a9d3e4f2222, claim: ml/train, state: Used, users: [train/main]}
    - {offer: 0000-04-00-0-0x56c0, claim: ml/old, state: Unknown, cause: the kubelet has no pod with it}
