{{- /* Proves that a device reaches a container. It asks for a share first, which disturbs least. */}}
{{- define "dra.testMeta" -}}
name: intel-gpu-dra-test
annotations:
  helm.sh/hook: test
  helm.sh/hook-weight: {{ quote . }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- $ways := list }}
{{- range $value, $class := dict "shared" "gpu-shared.intel.com" "vf" "gpu-vf.intel.com" "whole" "gpu.intel.com" }}
{{- $settings := index $.Values.classes $value }}
{{- if and $settings.enabled (or (not $settings.namespaces) (has $.Release.Namespace $settings.namespaces)) }}
{{- $ways = append $ways (dict "name" $value "deviceClassName" $class) }}
{{- end }}
{{- end }}
{{- if and $ways (include "dra.knowsCluster" .) }}
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  namespace: {{ .Release.Namespace | quote }}
  {{- include "dra.testMeta" 0 | nindent 2 }}
spec:
  spec:
    devices:
      requests:
        - name: gpu
          firstAvailable: {{ toJson $ways }}
---
apiVersion: v1
kind: Pod
metadata:
  namespace: {{ .Release.Namespace | quote }}
  {{- include "dra.testMeta" 1 | nindent 2 }}
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  {{- include "dra.placement" (list . (omit .Values.plugin "priorityClassName")) | nindent 2 }}
  resourceClaims:
    - {name: gpu, resourceClaimTemplateName: intel-gpu-dra-test}
  containers:
    - name: test
      {{- include "dra.image" . | nindent 6 }}
      command: [kubelet-plugin, self-test]
      resources: {claims: [{name: gpu}]}
      {{- include "dra.restricted" . | nindent 6 }}
{{- end }}
