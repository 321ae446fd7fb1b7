{{- define "dra.uninstallRules" -}}
ClusterRole:
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims, resourceslices], verbs: [list]}
Role:
  - {apiGroups: [gpu.resource.intel.com], resources: [gpuallocationstates], verbs: [list]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [intel-gpu-dra-kubelet-plugin], verbs: [patch]}
  - {apiGroups: [batch], resources: [jobs], resourceNames: [intel-gpu-dra-uninstall], verbs: [get]}
{{- end }}
{{- if include "dra.knowsCluster" . }}
{{ include "dra.hook" (list . "uninstall" "pre-delete" "before-uninstall" (include "dra.uninstallRules" . | fromYaml)) }}
{{- end }}

{{- /* It runs after the policy has gone, so that no new pod gets the gate behind its back. */}}
{{- define "dra.liftRules" -}}
ClusterRole:
  - {apiGroups: [""], resources: [pods], verbs: [list, patch]}
Role:
  - {apiGroups: [batch], resources: [jobs], resourceNames: [intel-gpu-dra-lift-gates], verbs: [get]}
{{- end }}
{{- if and (include "dra.knowsCluster" .) (include "dra.canMutate" .) }}
---
{{ include "dra.hook" (list . "lift-gates" "post-delete" "lift-gates" (include "dra.liftRules" . | fromYaml)) }}
{{- end }}

{{- /* Helm cannot own the namespace that holds its release. A Role reaches its own Namespace object, and no other. */}}
{{- define "dra.labelRules" -}}
Role:
  - {apiGroups: [""], resources: [namespaces], verbs: [patch]}
{{- end }}
{{- if .Values.podSecurity.labelNamespace }}
---
{{ include "dra.hook" (list . "namespace-label" "pre-install,pre-upgrade" "allow-privileged" (include "dra.labelRules" . | fromYaml)) }}
{{- end }}
