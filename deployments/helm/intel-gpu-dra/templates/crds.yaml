{{- /* As templates, the CRDs are upgraded with the chart. They outlive it, and users' objects with them. */}}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $_ := set $crd.metadata.annotations "helm.sh/resource-policy" "keep" }}
{{- $_ := set $crd.metadata "labels" (include "dra.labels" $ | fromYaml) }}
---
{{ toYaml $crd }}
{{- end }}
