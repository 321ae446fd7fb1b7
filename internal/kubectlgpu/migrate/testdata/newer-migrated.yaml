# From Kubernetes 1.31.
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: flex
spec:
  selectors:
  - cel:
      expression: device.driver == "gpu.intel.com" && device.attributes["gpu.intel.com"].pciId == "0x56c0"
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: pair}
spec:
  metadata:
    labels: {team: render}
  spec:
    devices:
      requests:
      # Both on one root.
      - name: gpus
        exactly:
          deviceClassName: flex # See above.
          # One for each eye.
          count: 2
      constraints:
      - {requests: [gpus], matchAttribute: gpu.intel.com/pciRoot}
      config:
      - opaque:
          driver: nic.example.com
          parameters: {anything: [1, two]}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: watch}
spec:
  spec:
    devices:
      requests:
        - name: all
          exactly:
            deviceClassName: gpu.intel.com
            allocationMode: All
            adminAccess: true
            tolerations: [{operator: Exists, effect: NoExecute}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: slice}
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly: {deviceClassName: gpu-shared.intel.com, capacity: {requests: {memory: 2Gi, millicores: 100}}}
---
# As kubectl get prints it.
apiVersion: v1
items:
- apiVersion: resource.k8s.io/v1
  kind: ResourceClaim
  metadata:
    name: best
  spec:
    devices:
      requests:
      - firstAvailable:
        - allocationMode: ExactCount
          count: 1
          deviceClassName: flex
          name: flex
        - allocationMode: ExactCount
          count: 1
          deviceClassName: gpu.intel.com
          name: other
        name: gpu
kind: List
metadata:
  resourceVersion: ""
---
# Helm values in place of GpuDevicePlugin. With --values, kubectl gpu migrate prints them as a file.
#   devicePlugin:
#     enabled: true
#     monitoring:
#       enabled: true
#     sharedDevNum: 4
#   plugin:
#     byPath: none
#     logLevel: 2
#     nodeSelector:
#       intel.feature.node.kubernetes.io/gpu: "true"
#     policy: balanced
#     policyResource: millicores
#     rules:
#     - exclude: true
#       gpus:
#       - "0x9a49"
#       - "0xa7a0"
#     tolerations:
#     - effect: NoSchedule
#       key: gpu
#       operator: Exists
