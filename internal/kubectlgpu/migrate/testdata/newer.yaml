# From Kubernetes 1.31.
apiVersion: resource.k8s.io/v1alpha3
kind: DeviceClass
metadata:
  name: flex
spec:
  selectors:
  - cel:
      expression: device.driver == "gpu.intel.com" && device.attributes["gpu.intel.com"].pciId == "0x56c0"
  suitableNodes: {nodeSelectorTerms: [{matchExpressions: [{key: rack, operator: Exists}]}]}
---
apiVersion: resource.k8s.io/v1alpha3
kind: ResourceClaimTemplate
metadata: {name: pair}
spec:
  metadata:
    labels: {team: render}
  spec:
    controller: gpu.intel.com
    devices:
      requests:
      # Both on one root.
      - name: gpus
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
apiVersion: resource.k8s.io/v1beta1
kind: ResourceClaimTemplate
metadata: {name: watch}
spec:
  spec:
    devices:
      requests:
        - name: all
          deviceClassName: gpu.intel.com
          allocationMode: All
          adminAccess: true
          tolerations: [{operator: Exists, effect: NoExecute}]
---
apiVersion: resource.k8s.io/v1beta2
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
- apiVersion: resource.k8s.io/v1beta1
  kind: ResourceClaim
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"resource.k8s.io/v1beta1"}
    creationTimestamp: "2025-06-01T10:00:00Z"
    finalizers:
    - resource.kubernetes.io/delete-protection
    name: best
    resourceVersion: "4711"
    uid: 0b0e7c52-3d1c-4c52-9a55-0d6f1b6c8a01
  spec:
    devices:
      requests:
      - deviceClassName: ""
        firstAvailable:
        - allocationMode: ExactCount
          count: 1
          deviceClassName: flex
          name: flex
        - allocationMode: ExactCount
          count: 1
          deviceClassName: gpu.intel.com
          name: other
        name: gpu
  status:
    allocation:
      devices:
        results:
        - {device: 0000-03-00-0-0x56c0, driver: gpu.intel.com, pool: node-1, request: gpu/flex}
kind: List
metadata:
  resourceVersion: ""
---
apiVersion: deviceplugin.intel.com/v1
kind: GpuDevicePlugin
metadata: {name: cards}
spec:
  image: intel/intel-gpu-plugin:0.36.0
  sharedDevNum: 4
  preferredAllocationPolicy: balanced
  enableMonitoring: true
  bypathMode: none
  denyIDs: 0x9a49,0xa7a0
  logLevel: 2
  nodeSelector: {intel.feature.node.kubernetes.io/gpu: "true"}
  tolerations: [{key: gpu, operator: Exists, effect: NoSchedule}]
