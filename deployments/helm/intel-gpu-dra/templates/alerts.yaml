{{- if .Values.alerts.enabled }}
# Named as existing Alertmanager configurations expect. Every replica serves, leader or not.
apiVersion: v1
kind: Service
metadata:
  namespace: {{ .Release.Namespace | quote }}
  name: alert-webhook
  labels:
    {{- include "dra.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "dra.selector" "controller" | nindent 4 }}
  ports:
    - {name: http, port: 80, targetPort: 7777}
{{- if not .Values.alerts.existingSecret }}
{{- $installed := lookup "v1" "Secret" .Release.Namespace "intel-gpu-dra-alert-token" }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "dra.meta" (list . "alert-token") | nindent 2 }}
data:
  token: {{ dig "data" "token" "" $installed | default (randAlphaNum 43 | b64enc) | quote }}
{{- end }}
{{- end }}
