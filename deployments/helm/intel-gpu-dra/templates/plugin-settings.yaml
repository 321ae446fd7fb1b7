apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "dra.meta" (list . "kubelet-plugin") | nindent 2 }}
data:
  settings.yaml: |
    {{- toYaml (pick .Values.plugin "rules" "taintEffects") | nindent 4 }}
