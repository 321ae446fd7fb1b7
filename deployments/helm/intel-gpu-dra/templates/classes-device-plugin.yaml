{{- /* Takes the root, a resource's name, the modes and the values, and starts the class that serves it. */}}
{{- define "dra.resourceClass" -}}
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: gpu-{{ index . 1 | replace "_" "-" }}.intel.com
  labels:
    {{- include "dra.labels" (index . 0) | nindent 4 }}
  annotations:
    gpu.resource.intel.com/modes: {{ index . 2 }}
    {{- with (index . 3).namespaces }}
    gpu.resource.intel.com/namespaces: {{ join "," . | quote }}
    {{- end }}
spec:
  extendedResourceName: gpu.intel.com/{{ index . 1 }}
{{- end }}
{{- $attribute := `device.attributes["gpu.intel.com"]` }}
{{- $values := .Values.devicePlugin }}
{{- /* These give whole GPUs too, so they must not open what the admin has closed. */}}
{{- if and $values.enabled .Values.classes.whole.enabled }}
{{- $access := dict "namespaces" ($values.namespaces | default .Values.classes.whole.namespaces) }}
{{- range $driver := list "i915" "xe" }}
---
{{ include "dra.resourceClass" (list $ $driver "whole,shared" $access) }}
  selectors:
    - cel:
        expression: >-
          device.driver == "gpu.intel.com" && {{ $attribute }}.driver == {{ quote $driver }} &&
          {{ $attribute }}.mode == ({{ $attribute }}.?sharedDevNum.orValue(1) > 1 ? "shared" : "whole")
{{- end }}
{{- end }}
{{- if $values.monitoring.enabled }}
{{- range $resource, $driver := dict "monitoring" "" "i915_monitoring" "i915" "xe_monitoring" "xe" }}
---
{{ include "dra.resourceClass" (list $ $resource "monitor" $values.monitoring) }}
  selectors:
    - cel:
        expression: >-
          device.driver == "gpu.intel.com" && {{ $attribute }}.mode == "monitor"
          {{- with $driver }} && {{ $attribute }}.?drivers.orValue("") in [{{ quote . }}, "i915,xe"]{{ end }}
  # An extended resource cannot ask for admin access, so this stands in for it.
  config:
    - opaque:
        driver: gpu.intel.com
        parameters: {apiVersion: gpu.resource.intel.com/v1alpha2, kind: MonitorConfig}
{{- end }}
{{- end }}
