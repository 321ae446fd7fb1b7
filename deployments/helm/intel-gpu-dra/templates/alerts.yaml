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
{{- $token := lookup "v1" "Secret" .Release.Namespace "intel-gpu-dra-alert-token" | dig "data" "token" "" }}
{{- if and (not $token) (lookup "v1" "Namespace" "" "default") }}
{{- $token = randAlphaNum 43 | b64enc }}
{{- end }}
---
# Where the chart is rendered without a look at the cluster, the controller fills this in.
apiVersion: v1
kind: Secret
metadata:
  {{- include "dra.meta" (list . "alert-token") | nindent 2 }}
{{- with $token }}
data:
  token: {{ quote . }}
{{- end }}
{{- end }}
{{- end }}
