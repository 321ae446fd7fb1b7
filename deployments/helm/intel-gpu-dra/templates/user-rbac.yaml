# Whoever may edit or view a namespace may do the same with its GpuClaimParameters.
{{- range $role, $verbs := dict "edit" "create, update, patch, delete, deletecollection" "view" "get, list, watch" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "dra.clusterMeta" (list $ $role) | nindent 2 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  - apiGroups: [gpu.resource.intel.com]
    resources: [gpuclaimparameters]
    verbs: [{{ $verbs }}]
{{- end }}
