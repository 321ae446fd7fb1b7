# Objects that a cluster may hold. Never edit this file: give new fields a file of their own.
apiVersion: gpu.resource.intel.com/v1alpha2
kind: ClusterGpuReport
day:
  from: "2026-01-01T00:00:00Z"
  until: "2026-01-01T01:00:00Z"
  countedSeconds: 3000
  models:
    - model: Flex 170
      hardware: {millicoreSeconds: 3000000, mibSeconds: 42744000}
      idle: {millicoreSeconds: 1000000, mibSeconds: 14248000}
      unavailable: {millicoreSeconds: 1000000, mibSeconds: 14248000}
  namespaces:
    - namespace: ml
      uid: 1c0e6f0a-3f6b-4f0e-9d55-0a1b2c3d5555
      model: Flex 170
      booked: {millicoreSeconds: 1000000, mibSeconds: 14248000}
      measured: {millicoreSeconds: 900000, mibSeconds: 12823200}
      used: {millicoreSeconds: 450000, mibSeconds: 900000}
---
apiVersion: gpu.resource.intel.com/v1alpha2
kind: GpuReport
days:
  - from: "2026-01-01T00:00:00Z"
    until: "2026-01-01T01:00:00Z"
    countedSeconds: 3000
    namespaces:
      - model: Flex 170
        booked: {millicoreSeconds: 1000000, mibSeconds: 14248000}
