apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "dra.meta" (list . "kubelet-plugin") | nindent 2 }}
---
# Admission policies keep each plugin's writes to its own node.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "dra.clusterMeta" (list . "kubelet-plugin") | nindent 2 }}
rules:
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices]
    verbs: [list, watch, create, update, delete]
  # list is for making sure that no claim names an offer before it is withdrawn.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
  # The plugin follows its node's pods for their usage, their limits, and to see which are force-deleted.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
{{ include "dra.roleBinding" (list . "kubelet-plugin" "ClusterRole") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "dra.meta" (list . "kubelet-plugin") | nindent 2 }}
rules:
  - apiGroups: [gpu.resource.intel.com]
    resources: [gpuallocationstates]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [intel-gpu-dra-kubelet-plugin]
    verbs: [list, watch]
---
{{ include "dra.roleBinding" (list . "kubelet-plugin" "Role") }}
