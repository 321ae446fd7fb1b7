{{- /* Takes the root and a policy's name, and has the policy run once for each DeviceClass. */}}
{{- define "dra.bindToEachClass" -}}
{{ include "dra.policyBinding" (append . "Deny") }}
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
{{- end }}
{{- define "dra.ifClassIsClosed" -}}
paramKind: {apiVersion: resource.k8s.io/v1, kind: DeviceClass}
matchConditions:
  - name: kept-to-other-namespaces
    expression: >-
      !params.metadata.?annotations[?"gpu.resource.intel.com/namespaces"].orValue(request.namespace)
      .split(",").exists(allowed, allowed.trim() == request.namespace)
{{- end }}
{{- $message := `"DeviceClass " + params.metadata.name + " is kept to other namespaces; an admin can add " + request.namespace + " to them"` }}
# Keeps a DeviceClass to the namespaces in its annotation. The allocation is checked too, because a
# claim can be older than the class or its annotation. What is allocated already stays.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "dra.clusterMeta" (list . "class-namespaces") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [resource.k8s.io], apiVersions: [v1], resources: [resourceclaims, resourceclaimtemplates], operations: [CREATE]}
      - {apiGroups: [resource.k8s.io], apiVersions: [v1], resources: [resourceclaims/status], operations: [UPDATE]}
  {{- include "dra.ifClassIsClosed" . | nindent 2 }}
    - name: new-or-newly-allocated
      expression: 'oldObject == null || !dyn(oldObject).?status.?allocation.hasValue() && dyn(object).?status.?allocation.hasValue()'
  validations:
    - expression: >-
        {{- include "dra.requests" . | nindent 8 }}
        .all(ways, ways.all(r, r.deviceClassName != params.metadata.name))
      messageExpression: {{ quote $message }}
      reason: Forbidden
---
{{ include "dra.bindToEachClass" (list . "class-namespaces") }}
---
# The policy above refuses the claim that the scheduler makes for an extended resource. This one only
# says so sooner, and so must never stand in the way of pods by failing.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "dra.clusterMeta" (list . "class-namespaces-pods") | nindent 2 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  {{- include "dra.ifClassIsClosed" . | nindent 2 }}
  validations:
    - expression: >-
        (object.spec.containers + object.spec.?initContainers.orValue([])).all(container,
          ["deviceclass.resource.kubernetes.io/" + string(params.metadata.name), string(params.?spec.?extendedResourceName.orValue(""))].all(name,
            string(container.?resources.?requests[?name].orValue("0")) == "0"))
      messageExpression: {{ quote $message }}
      reason: Forbidden
---
{{ include "dra.bindToEachClass" (list . "class-namespaces-pods") }}
