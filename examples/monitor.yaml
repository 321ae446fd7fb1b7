# A pod that sees every GPU of its node and holds none. Only an admin can label the namespace.
apiVersion: v1
kind: Namespace
metadata:
  name: gpu-monitoring
  labels:
    resource.kubernetes.io/admin-access: "true"
---
apiVersion: gpu.resource.intel.com/v1alpha2
kind: GpuClaimParameters
metadata:
  name: monitor
  namespace: gpu-monitoring
spec:
  count: 1
  className: gpu-monitor.intel.com
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: monitor
  namespace: gpu-monitoring
---
apiVersion: v1
kind: Pod
metadata:
  name: monitor
  namespace: gpu-monitoring
spec:
  serviceAccountName: monitor
  resourceClaims:
    - name: gpu
      resourceClaimTemplateName: monitor
  containers:
    - name: main
      image: registry.k8s.io/e2e-test-images/busybox:1.29-2
      command: [sh, -c, "ls -R /dev/dri; env | grep INTEL_GPU; exec sleep 86400"]
      resources:
        claims:
          - name: gpu
  terminationGracePeriodSeconds: 1
