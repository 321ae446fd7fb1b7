# Objects with only the fields that Intel's v0.4.0 has. Never edit this file.
apiVersion: gpu.resource.intel.com/v1alpha2
kind: GpuClassParameters
spec: {shared: false}
---
apiVersion: gpu.resource.intel.com/v1alpha2
kind: GpuClaimParameters
spec: {count: 1, type: vf, memory: 1024}
---
apiVersion: gpu.resource.intel.com/v1alpha2
kind: GpuAllocationState
status: NotReady
spec:
  allocatableDevices:
    "0000:03:00.0-0x56c0":
      {uid: "0000:03:00.0-0x56c0", memory: 14248, millicores: 1000, model: "0x56c0", type: gpu, parentuid: "", maxvfs: 31, vfindex: 0, ecc: true}
    "0000:03:00.1-0x56c0":
      {uid: "0000:03:00.1-0x56c0", memory: 1692, millicores: 125, model: "0x56c0", type: vf, parentuid: "0000:03:00.0-0x56c0", maxvfs: 0, vfindex: 0, ecc: true}
    "0000:00:02.0-0xa7a0":
      {uid: "0000:00:02.0-0xa7a0", memory: 0, millicores: 1000, model: "0xa7a0", type: gpu, parentuid: "", maxvfs: 0, vfindex: 0, ecc: false}
  taintedDevices:
    "0000:03:00.0-0x56c0": {reasons: {HighGpuTemperature: true}}
  allocatedClaims:
    5d1c2b3a-0000-4000-8000-000000000001:
      gpus:
        - {uid: "0000:03:00.1-0x56c0", memory: 1692, millicores: 125, type: vf, parentuid: "0000:03:00.0-0x56c0", vfindex: 0, profile: ""}
        - {uid: "", memory: 1692, millicores: 125, type: vf, parentuid: "0000:03:00.0-0x56c0", vfindex: 7, profile: flex170_m8}
    5d1c2b3a-0000-4000-8000-000000000002:
      gpus:
        - {uid: "0000:00:02.0-0xa7a0", memory: 0, millicores: 1, type: gpu, parentuid: "", vfindex: 0, profile: ""}
