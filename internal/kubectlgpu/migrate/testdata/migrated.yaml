# Everything that the render farm needs.
---
apiVersion: gpu.resource.intel.com/v1alpha2
kind: GpuClassParameters
metadata:
  name: farm
spec:
  shared: true # Frames are small.
---
# One for each worker.
apiVersion: gpu.resource.intel.com/v1alpha2
kind: GpuClaimParameters
metadata:
  name: frame
  labels:
    team: render
# Not intel-gpu.
spec:
  count: 1
  type: gpu
  # Enough for 4K.
  memory: 2048
  millicores: 200
  className: farm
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
    resourceClaimTemplateName: frame # See above.
  - name: preview
    resourceClaimName: preview
