{{- $attribute := `device.attributes["gpu.intel.com"]` }}
{{- range $class := list
  (dict "value" "whole" "name" "gpu.intel.com" "mode" "whole")
  (dict "value" "shared" "name" "gpu-shared.intel.com" "mode" "shared")
  (dict "value" "vf" "name" "gpu-vf.intel.com" "mode" "vf")
  (dict "value" "monitor" "name" "gpu-monitor.intel.com" "mode" "monitor")
  (dict "value" "vfio" "name" "gpu-vfio.intel.com" "mode" "whole" "vfio" true)
  (dict "value" "vfVFIO" "name" "gpu-vf-vfio.intel.com" "mode" "vf" "vfio" true) }}
{{- if (index $.Values.classes .value).enabled }}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: {{ .name }}
  labels:
    {{- include "dra.labels" $ | nindent 4 }}
  annotations:
    gpu.resource.intel.com/modes: {{ .mode }}
    {{- with (index $.Values.classes .value).namespaces }}
    gpu.resource.intel.com/namespaces: {{ join "," . | quote }}
    {{- end }}
spec:
  selectors:
    - cel:
        expression: >-
          device.driver == "gpu.intel.com" &&
          {{- if .vfio }}
          {{ $attribute }}.vfio &&
          {{- end }}
          {{- if eq .mode "vf" }}{{/* A VF that someone else made is offered whole, and counts too. */}}
          {{ $attribute }}.type == "vf" && {{ $attribute }}.mode != "shared"
          {{- else }}
          {{ $attribute }}.mode == {{ quote .mode }}
          {{- end }}
  {{- if and (eq .value "whole") $.Values.classes.whole.extendedResourceName }}
  extendedResourceName: {{ quote $.Values.classes.whole.extendedResourceName }}
  {{- end }}
  {{- if .vfio }}
  config:
    - opaque:
        driver: gpu.intel.com
        parameters: {apiVersion: gpu.resource.intel.com/v1alpha2, kind: VFIOConfig}
  {{- end }}
{{- end }}
{{- end }}
