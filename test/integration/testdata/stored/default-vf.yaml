# Objects that a cluster may hold. Never edit this file: give new fields a file of their own.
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
      offers:
        - {name: 0000-03-00-0-0x56c0-vf16, mode: vf, memory: 13542, millicores: 1000, vfCount: 16, maxVFMemory: 13542, defaultVFMemory: 4096, defaultVFMillicores: 250}
        - {name: 0000-03-00-0-0x56c0-vf4, mode: vf, memory: 13536, millicores: 1000, vfCount: 4, maxVFMemory: 3384, maxVFMillicores: 250}
