# Two pods on one GPU. Each books 4 GiB and 40% of its time; docs/limits.md says what is enforced.
apiVersion: gpu.resource.intel.com/v1alpha2
kind: GpuClaimParameters
metadata:
  name: share
spec:
  count: 1
  memory: 4096
  millicores: 400
---
apiVersion: v1
kind: Pod
metadata:
  name: share-a
spec:
  resourceClaims:
    - name: gpu
      resourceClaimTemplateName: share
  containers:
    - name: main
      image: registry.k8s.io/e2e-test-images/busybox:1.29-2
      command: [sh, -c, "ls -R /dev/dri; env | grep INTEL_GPU; exec sleep 86400"]
      resources:
        claims:
          - name: gpu
  terminationGracePeriodSeconds: 1
---
apiVersion: v1
kind: Pod
metadata:
  name: share-b
spec:
  resourceClaims:
    - name: gpu
      resourceClaimTemplateName: share
  containers:
    - name: main
      image: registry.k8s.io/e2e-test-images/busybox:1.29-2
      command: [sh, -c, "ls -R /dev/dri; env | grep INTEL_GPU; exec sleep 86400"]
      resources:
        claims:
          - name: gpu
  terminationGracePeriodSeconds: 1
