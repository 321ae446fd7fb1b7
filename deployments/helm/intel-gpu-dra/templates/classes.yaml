{{- $attribute := `device.attributes["gpu.intel.com"]` }}
{{- $mode := print $attribute ".mode" }}
{{- $values := .Values.classes }}
{{- /* A VF that someone else made is offered whole, and one that is bound to VFIO for good has the mode vfio. */}}
{{- $isVF := printf `%s.type == "vf" && %s in ["vf", "whole"` $attribute $mode }}
{{- $whole := dict "values" $values.whole "name" "gpu.intel.com" "modes" "whole" "test" (print $mode ` == "whole"`) }}
{{- $classes := list
  (dict "values" $values.shared "name" "gpu-shared.intel.com" "modes" "shared" "test" (print $mode ` == "shared"`))
  (dict "values" $values.vf "name" "gpu-vf.intel.com" "modes" "vf" "test" (print $isVF "]"))
  (dict "values" $values.monitor "name" "gpu-monitor.intel.com" "modes" "monitor" "test" (print $mode ` == "monitor"`))
  (dict "values" $values.vfio "name" "gpu-vfio.intel.com" "modes" "whole" "vfio" true "test" (printf `%s.vfio && %s in ["whole", "vfio"]` $attribute $mode))
  (dict "values" $values.vfVFIO "name" "gpu-vf-vfio.intel.com" "modes" "vf" "vfio" true "test" (printf `%s.vfio && %s, "vfio"]` $attribute $isVF)) }}

{{- if include "dra.consumableShares" . }}
{{- $classes = append $classes (merge (dict "name" "gpu-whole.intel.com" "consumable" (toString .Values.plugin.consumableShares)) (deepCopy $whole)) }}
{{- $_ := set $whole "modes" "whole,shared" }}
{{- $_ := set $whole "test" (printf `%s == %s.?defaultMode.orValue("whole")` $mode $attribute) }}
{{- end }}
{{- $classes = append $classes (set $whole "resource" $values.whole.extendedResourceName) }}

{{- /* Admin access is open to whoever may have a whole GPU or a monitor. */}}
{{- $admin := dict "enabled" false "namespaces" list }}
{{- range list $values.whole $values.monitor }}
{{- if .enabled }}
{{- $admin = dict "enabled" true "open" (or $admin.open (not .namespaces)) "namespaces" (concat $admin.namespaces (.namespaces | default list) | uniq) }}
{{- end }}
{{- end }}
{{- $admin = $admin.open | default false | ternary (omit $admin "namespaces") $admin }}
{{- $classes = append $classes (dict "values" $admin "name" "gpu-admin.intel.com" "modes" "admin" "test" (print $attribute ".?adminAccess.orValue(false)")) }}

{{- range $classes }}
{{- if .values.enabled }}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: {{ .name }}
  labels:
    {{- include "dra.labels" $ | nindent 4 }}
  annotations:
    gpu.resource.intel.com/modes: {{ .modes }}
    {{- with .consumable }}
    gpu.resource.intel.com/consumable-shares: {{ quote . }}
    {{- end }}
    {{- with .values.namespaces }}
    gpu.resource.intel.com/namespaces: {{ join "," . | quote }}
    {{- end }}
spec:
  selectors:
    - cel:
        expression: device.driver == "gpu.intel.com" && {{ .test }}
  {{- with .resource }}
  extendedResourceName: {{ quote . }}
  {{- end }}
  {{- if .vfio }}
  config:
    - opaque:
        driver: gpu.intel.com
        parameters: {apiVersion: gpu.resource.intel.com/v1alpha2, kind: VFIOConfig}
  {{- end }}
{{- end }}
{{- end }}
