{{- /* Takes the root, a name and the values, and gives metadata with the admin's labels. */}}
{{- define "dra.labelledMeta" -}}
{{- $meta := include "dra.meta" . | fromYaml }}
{{- toYaml (merge $meta (dict "labels" ((index . 2).labels | default dict))) }}
{{- end }}
{{- range $component := list "controller" "kubelet-plugin" }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "dra.meta" (list $ (print $component "-metrics")) | nindent 2 }}
spec:
  clusterIP: None
  # The metrics of a pod that is not ready matter most.
  publishNotReadyAddresses: true
  selector:
    {{- include "dra.selector" $component | nindent 4 }}
  ports:
    - {name: metrics, port: 8081, targetPort: probes}
{{- end }}
---
# What a scrape takes, for an admin to bind.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "dra.clusterMeta" (list $ "metrics") | nindent 2 }}
rules:
  - {nonResourceURLs: [/metrics], verbs: [get]}
{{- with .Values.metrics.serviceMonitor }}
{{- if .enabled }}
---
# The ServiceMonitor has an identity of its own, so that Prometheus' token reaches no node.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "dra.meta" (list $ "metrics") | nindent 2 }}
---
{{ include "dra.roleBinding" (list $ "metrics" "ClusterRole") }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  {{- include "dra.meta" (list $ "metrics") | nindent 2 }}
  annotations: {kubernetes.io/service-account.name: intel-gpu-dra-metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "dra.labelledMeta" (list $ "metrics" .) | nindent 2 }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: intel-gpu-dra}
  endpoints:
    # The label node is the GPU's, also where Prometheus would set it to the pod's.
    - port: metrics
      honorLabels: true
      authorization:
        credentials: {name: intel-gpu-dra-metrics, key: token}
{{- end }}
{{- end }}
{{- with .Values.metrics.prometheusRule }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "dra.labelledMeta" (list $ "rules" .) | nindent 2 }}
spec:
  {{- $.Files.Get "files/prometheus-rules.yaml" | nindent 2 }}
{{- end }}
{{- end }}
{{- with .Values.metrics.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "dra.labelledMeta" (list $ "dashboard" .) | nindent 2 }}
data:
  intel-gpu-dra.json: {{ $.Files.Get "files/dashboard.json" | quote }}
{{- end }}
{{- end }}
