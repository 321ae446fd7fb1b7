{{- /* Where a replacement has no other node to go to, a budget of 1 would block a drain for good. */}}
{{- $budget := .Values.controller.maxUnavailable | default "auto" }}
{{- if eq (toString $budget) "auto" }}
{{- $nodes := 0 }}
{{- range (lookup "v1" "Node" "" "").items }}
{{- $fits := not (dig "spec" "unschedulable" false .) }}
{{- range dig "spec" "taints" list . }}
{{- $fits = and $fits (eq .effect "PreferNoSchedule") }}
{{- end }}
{{- $labels := dig "metadata" "labels" dict . }}
{{- range $key, $value := $.Values.controller.nodeSelector }}
{{- $fits = and $fits (eq (get $labels $key) $value) }}
{{- end }}
{{- $nodes = add $nodes (ternary 1 0 $fits) }}
{{- end }}
{{- $budget = ternary 1 "100%" (gt $nodes 1) }}
{{- end }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "dra.meta" (list . "controller") | nindent 2 }}
spec:
  maxUnavailable: {{ $budget }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "dra.selector" "controller" | nindent 6 }}
