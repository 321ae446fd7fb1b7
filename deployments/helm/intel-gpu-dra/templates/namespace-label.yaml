{{- if .Values.podSecurity.labelNamespace }}
{{- /* Helm cannot own the namespace that holds its release, so a hook labels it. */}}
{{- $hook := dict "helm.sh/hook" "pre-install,pre-upgrade" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" | toJson }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "dra.meta" (list . "namespace-label") | nindent 2 }}
  annotations: {{ $hook }}
---
# A Role reaches its own Namespace object, and no other.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "dra.meta" (list . "namespace-label") | nindent 2 }}
  annotations: {{ $hook }}
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [patch]}
---
{{- $binding := include "dra.roleBinding" (list . "namespace-label" "Role") | fromYaml }}
{{- $_ := set $binding.metadata "annotations" (fromJson $hook) }}
{{ toYaml $binding }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "dra.meta" (list . "namespace-label") | nindent 2 }}
  annotations: {{ $hook }}
spec:
  backoffLimit: 3
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: intel-gpu-dra-namespace-label
      {{- include "dra.placement" (list . .Values.controller) | nindent 6 }}
      containers:
        - name: label
          {{- include "dra.image" . | nindent 10 }}
          command: [controller, allow-privileged, "--namespace={{ .Release.Namespace }}"]
          {{- include "dra.restricted" . | nindent 10 }}
{{- end }}
