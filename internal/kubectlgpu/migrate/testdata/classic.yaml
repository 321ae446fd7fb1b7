# Everything that the render farm needs.
apiVersion: gpu.resource.intel.com/v1alpha2
kind: GpuClassParameters
metadata:
  name: farm-params
spec:
  shared: true # Frames are small.
---
apiVersion: resource.k8s.io/v1alpha2
kind: ResourceClass
metadata:
  name: farm
driverName: gpu.resource.intel.com
parametersRef:
  apiGroup: gpu.resource.intel.com/v1alpha2
  kind: GpuClassParameters
  name: farm-params
---
apiVersion: gpu.resource.intel.com/v1alpha2
kind: GpuClaimParameters
metadata:
  name: frame-params
  labels: {team: render}
spec:
  count: 1
  type: gpu
  # Enough for 4K.
  memory: 2048
  millicores: 200
---
# One for each worker.
apiVersion: resource.k8s.io/v1alpha2
kind: ResourceClaimTemplate
metadata:
  name: frame
spec:
  spec:
    resourceClassName: farm # Not intel-gpu.
    parametersRef:
      apiGroup: gpu.resource.intel.com/v1alpha2
      kind: GpuClaimParameters
      name: frame-params
---
apiVersion: v1
kind: ConfigMap
metadata:   {name: scene}

data:
    source:   'as it was written'
---
apiVersion: gpu.resource.intel.com/v1alpha2
kind: GpuClaimParameters
metadata:
  name: preview
spec: {count: 1, type: vf, memory: 1024, shareable: true}
---
apiVersion: resource.k8s.io/v1alpha2
kind: ResourceClaim
metadata:
  name: preview
spec:
  resourceClassName: intel-gpu
  allocationMode: Immediate
  parametersRef: {apiGroup: gpu.resource.intel.com/v1alpha2, kind: GpuClaimParameters, name: preview}
---
apiVersion: v1
kind: Pod
metadata:
  name: worker
spec:
  terminationGracePeriodSeconds: 1
  containers:
  - name: main
    image: registry.k8s.io/e2e-test-images/busybox:1.29-2
    command: [sleep, "86400"]
    resources:
      claims:
      - name: frame
      - name: preview
  resourceClaims:
  - name: frame
    # Its own.
    source:
      resourceClaimTemplateName: frame # See above.
  - name: preview
    source: {resourceClaimName: preview}
