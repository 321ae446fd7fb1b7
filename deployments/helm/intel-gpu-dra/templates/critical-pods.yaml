# GKE admits pods of these priorities only in a namespace that has a quota for them. It limits nothing.
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "dra.meta" (list . "critical-pods") | nindent 2 }}
spec:
  hard: {pods: 1G}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}
