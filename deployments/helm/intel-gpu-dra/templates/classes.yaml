{{- $classes := dict "whole" "gpu.intel.com" "shared" "gpu-shared.intel.com" "vf" "gpu-vf.intel.com" "monitor" "gpu-monitor.intel.com" }}
{{- range $mode, $name := $classes }}
{{- if (index $.Values.classes $mode).enabled }}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: {{ $name }}
  labels:
    {{- include "dra.labels" $ | nindent 4 }}
  annotations:
    gpu.resource.intel.com/modes: {{ $mode }}
spec:
  selectors:
    - cel:
        expression: >-
          device.driver == "gpu.intel.com" &&
          {{- if eq $mode "vf" }}{{/* A VF that someone else made is offered whole, and counts too. */}}
          device.attributes["gpu.intel.com"].type == "vf" && device.attributes["gpu.intel.com"].mode != "shared"
          {{- else }}
          device.attributes["gpu.intel.com"].mode == {{ quote $mode }}
          {{- end }}
{{- end }}
{{- end }}
