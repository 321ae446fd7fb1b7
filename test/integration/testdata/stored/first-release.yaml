# Objects that a cluster may hold. Never edit this file: give new fields a file of their own.
apiVersion: gpu.resource.intel.com/v1alpha2
kind: GpuClassParameters
spec:
  deviceSelector:
    - {type: gpu, name: "Flex 1?0"}
    - {type: vf, name: "0xe211"}
  monitor: true
  namespaces: [ml, render]
  shared: true
status:
  conditions:
    - {type: Ready, status: "False", reason: Invalid, message: why, observedGeneration: 1, lastTransitionTime: "2026-01-01T00:00:00Z"}
---
apiVersion: gpu.resource.intel.com/v1alpha2
kind: GpuClaimParameters
spec: {count: 2, memory: 2048, millicores: 250, type: any, shareable: true, className: gpu-vf.intel.com}
status:
  conditions:
    - {type: Ready, status: "True", reason: Generated, message: what, observedGeneration: 1, lastTransitionTime: "2026-01-01T00:00:00Z"}
---
apiVersion: gpu.resource.intel.com/v1alpha2
kind: GpuAllocationState
status: Ready
statusMessage: "GPUs: 2, prepared claims: 1, sick: 1, findings: 1"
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
        - {name: 0000-03-00-0-0x56c0, mode: whole, memory: 14248, millicores: 1000, vfio: true}
        - {name: 0000-03-00-0-0x56c0-shared, mode: shared, memory: 14248, millicores: 1000, maxShares: 8}
        - {name: 0000-03-00-0-0x56c0-vf16, mode: vf, memory: 13542, millicores: 1000, vfCount: 16, maxVFMemory: 13542, vfio: true}
    "0000:03:00.2-0x56c0":
      {uid: "0000:03:00.2-0x56c0", memory: 2048, millicores: 250, model: "0x56c0", type: vf, parentuid: "0000:03:00.0-0x56c0", maxvfs: 0, vfindex: 1, ecc: true}
  taintedDevices:
    "0000:03:00.0-0x56c0": {reasons: {HardwareOverheated: true, HighGpuTemperature: true, Maintenance: true}}
    "0000:04:00.0-0x56c0": {}
  allocatedClaims:
    0b0e7a4e-3c5d-4f0e-9d55-0d6c1c0a1111:
      namespace: ml
      name: vm
      gpus:
        - {uid: "", memory: 2048, millicores: 250, type: vf, parentuid: "0000:03:00.0-0x56c0", vfindex: 1, profile: vf16, mode: vf,
           offer: 0000-03-00-0-0x56c0-vf16, request: gpu/vf, shareID: 7f3b1d52-8a64-4b7c-b1e2-5a9d3e4f2222, vfCount: 16, vfio: true}
    0b0e7a4e-3c5d-4f0e-9d55-0d6c1c0a3333: {namespace: monitoring, name: monitor, gpus: []}
  preparedClaims:
    0b0e7a4e-3c5d-4f0e-9d55-0d6c1c0a1111:
      - {uid: "0000:03:00.2-0x56c0", memory: 2048, millicores: 250, type: vf, parentuid: "0000:03:00.0-0x56c0", vfindex: 1, profile: vf16, mode: vf,
         offer: 0000-03-00-0-0x56c0-vf16, request: gpu/vf, shareID: 7f3b1d52-8a64-4b7c-b1e2-5a9d3e4f2222, vfCount: 16, vfio: true}
    0b0e7a4e-3c5d-4f0e-9d55-0d6c1c0a3333: []
  failedClaims:
    0b0e7a4e-3c5d-4f0e-9d55-0d6c1c0a4444: cannot allocate memory
  lostClaims:
    0b0e7a4e-3c5d-4f0e-9d55-0d6c1c0a3333: {cause: its device was unbound, startedBefore: "2026-01-01T00:00:00Z"}
  findings:
    - {pciAddress: "0000:04:00.0", reason: NoKernelDriver, cause: no kernel driver is bound to it, cure: load xe or i915}
  alerts:
    - {uid: "0000:03:00.0-0x56c0", name: HighGpuTemperature, fingerprint: 0123456789abcdef, startsAt: "2026-01-01T00:00:00.000001Z"}
    - uid: "0000:03:00.0-0x56c0"
      name: HighMemoryUsage
      fingerprint: fedcba9876543210
      startsAt: "2026-01-01T00:00:00.000000Z"
      resolved: {endsAt: "2026-01-01T00:05:00.000000Z", forgetAt: "2026-01-01T00:15:00.000000Z"}
