apiVersion: v1
kind: Namespace
metadata:
  name: intel-gpu-dra
  labels:
    app.kubernetes.io/name: intel-gpu-dra
    # The plugin mounts the node's directories.
    pod-security.kubernetes.io/enforce: privileged
