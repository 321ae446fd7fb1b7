{{- $lifters := list }}
{{- range list "controller" "kubelet-plugin" "lift-gates" }}
{{- $lifters = append $lifters (include "dra.user" (list $ .)) }}
{{- end }}
{{- $kept := list "finalizers" "ownerReferences" "generateName" }}
{{- if include "dra.canMutate" . }}
# Drops the driver's changes to a pod's labels and annotations. To refuse them, as the next policy does with the
# rest, would leave a pod gated if someone's webhook stamps each update.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  {{- include "dra.clusterMeta" (list . "pod-writers") | nindent 2 }}
spec:
  failurePolicy: Fail
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE]}
  matchConditions:
    - name: changed-by-the-driver
      expression: >-
        request.userInfo.username in {{ toJson $lifters }} &&
        ["labels", "annotations"].exists(field, dyn(object.metadata)[?field] != dyn(oldObject.metadata)[?field])
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          ["labels", "annotations"].map(field,
            JSONPatch{op: "add", path: "/metadata/" + field, value: dyn(oldObject.metadata)[?field].orValue({}).transformMap(key, value, value)})
---
{{ include "dra.mutationBinding" (list . "pod-writers") }}
---
{{- else }}
{{- $kept = concat $kept (list "labels" "annotations") }}
{{- end }}
# Narrows the right to patch pods, which RBAC gives only whole.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "dra.clusterMeta" (list . "pod-writers") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE]}
  matchConditions:
    - name: from-the-driver
      expression: 'request.userInfo.username in {{ toJson $lifters }}'
  validations:
    - expression: >-
        object.spec.?schedulingGates.orValue([]).map(gate, gate.name) ==
          oldObject.spec.?schedulingGates.orValue([]).map(gate, gate.name != "gpu.intel.com/planner", gate.name) &&
        dyn(object.spec).all(field, field in dyn(oldObject.spec)) &&
        dyn(oldObject.spec).all(field, field == "schedulingGates" || dyn(object.spec)[?field] == dyn(oldObject.spec)[?field]) &&
        {{ toJson $kept }}.all(field, dyn(object.metadata)[?field] == dyn(oldObject.metadata)[?field])
      message: the driver may change a pod only by removing the scheduling gate gpu.intel.com/planner
      reason: Forbidden
---
{{ include "dra.policyBinding" (list . "pod-writers" "Deny") }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "dra.clusterMeta" (list . "pod-status-writers") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/status], operations: [UPDATE]}
  matchConditions:
    - name: from-the-controller
      expression: 'request.userInfo.username == {{ include "dra.user" (list . "controller") | quote }}'
  validations:
    - expression: >-
        !has(dyn(oldObject).spec.nodeName) && dyn(object).status.phase == dyn(oldObject).status.phase &&
        ["labels", "annotations", "finalizers"].all(field, dyn(object.metadata)[?field] == dyn(oldObject.metadata)[?field])
      message: the controller may write only the status of a pod that is not scheduled, and not its phase
      reason: Forbidden
---
{{ include "dra.policyBinding" (list . "pod-status-writers" "Deny") }}
