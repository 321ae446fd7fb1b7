# Whoever may view a namespace may read its GPU-hours.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "dra.clusterMeta" (list . "view-reports") | nindent 2 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [gpu.resource.intel.com], resources: [gpureports], verbs: [get, list, watch]}
---
# What kubectl gpu report needs for the whole fleet, for an admin to bind. It shows the hours of all namespaces.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "dra.clusterMeta" (list . "report") | nindent 2 }}
rules:
  - {apiGroups: [gpu.resource.intel.com], resources: [clustergpureports], verbs: [get, list, watch]}
