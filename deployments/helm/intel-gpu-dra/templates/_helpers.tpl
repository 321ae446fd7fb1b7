{{/* A cluster has one driver of this name, so names do not depend on the release. */}}
{{- define "dra.labels" -}}
app.kubernetes.io/name: intel-gpu-dra
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes the component's name. */}}
{{- define "dra.selector" -}}
app.kubernetes.io/name: intel-gpu-dra
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* Takes the root and a name, and gives the metadata of a cluster-scoped object. */}}
{{- define "dra.clusterMeta" -}}
name: intel-gpu-dra-{{ index . 1 }}
labels:
  {{- include "dra.labels" (index . 0) | nindent 2 }}
{{- end }}

{{/* Takes the root and a component, and gives the metadata of a namespaced object. */}}
{{- define "dra.meta" -}}
namespace: {{ (index . 0).Release.Namespace | quote }}
{{ include "dra.clusterMeta" . }}
  app.kubernetes.io/component: {{ index . 1 }}
{{- end }}

{{/* Takes the root, a component and its values, and gives the metadata of its pods. */}}
{{- define "dra.podMeta" -}}
labels:
  {{- include "dra.labels" (index . 0) | nindent 2 }}
  app.kubernetes.io/component: {{ index . 1 }}
{{- with (index . 2).podAnnotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* Takes the root and a component's values, and says where its pods run. */}}
{{- define "dra.placement" -}}
{{- $placement := pick (index . 1) "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- toYaml (set $placement "imagePullSecrets" (index . 0).Values.imagePullSecrets) }}
{{- end }}

{{- define "dra.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* Meets the strictest Pod Security Standard. */}}
{{- define "dra.restricted" -}}
securityContext:
  runAsNonRoot: true
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "dra.probes" -}}
ports:
  - {name: probes, containerPort: 8081}
startupProbe:
  httpGet: {path: /healthz, port: probes}
  periodSeconds: 1
  failureThreshold: 120
livenessProbe:
  httpGet: {path: /healthz, port: probes}
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: probes}
  periodSeconds: 2
  timeoutSeconds: 2
{{- end }}

{{/* Takes the root and a component, and gives the user name of its service account. */}}
{{- define "dra.user" -}}
system:serviceaccount:{{ (index . 0).Release.Namespace }}:intel-gpu-dra-{{ index . 1 }}
{{- end }}

{{/* Takes the root, a policy's name and its action, and gives the binding that switches it on. */}}
{{- define "dra.policyBinding" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "dra.clusterMeta" . | nindent 2 }}
spec:
  policyName: intel-gpu-dra-{{ index . 1 }}
  validationActions: [{{ index . 2 }}]
{{- end }}

{{/* Takes the root, a component and Role or ClusterRole, and binds the component's role of that kind. */}}
{{- define "dra.roleBinding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ index . 2 }}Binding
metadata:
  {{- include (eq (index . 2) "Role" | ternary "dra.meta" "dra.clusterMeta") . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ index . 2 }}, name: intel-gpu-dra-{{ index . 1 }}}
subjects:
  - {kind: ServiceAccount, namespace: {{ (index . 0).Release.Namespace | quote }}, name: intel-gpu-dra-{{ index . 1 }}}
{{- end }}
