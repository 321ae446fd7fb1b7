# A pod as written for Intel's device plugin. The scheduler makes its claim.
apiVersion: v1
kind: Pod
metadata:
  name: device-plugin
spec:
  containers:
    - name: main
      image: registry.k8s.io/e2e-test-images/busybox:1.29-2
      command: [sh, -c, "ls -R /dev/dri; exec sleep 86400"]
      resources:
        limits:
          gpu.intel.com/i915: 1
  terminationGracePeriodSeconds: 1
