{{- if .Values.nodeFeatureRules.enabled }}
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata:
  {{- include "dra.clusterMeta" (list . "labels") | nindent 2 }}
spec:
  {{- .Files.Get "files/node-feature-rules.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
