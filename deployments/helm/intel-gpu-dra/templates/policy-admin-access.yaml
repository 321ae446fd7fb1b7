# A GPU that is offered only whole has no other offer for admin access, so the class would give it to anyone.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "dra.clusterMeta" (list . "admin-class") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [resource.k8s.io], apiVersions: [v1], resources: [resourceclaims, resourceclaimtemplates], operations: [CREATE]}
  validations:
    - expression: >-
        {{- include "dra.requests" . | nindent 8 }}
        .all(ways, ways.all(r, r.deviceClassName != "gpu-admin.intel.com" || r.?adminAccess.orValue(false)))
      message: "DeviceClass gpu-admin.intel.com is for requests with adminAccess: true"
      reason: Forbidden
---
{{ include "dra.policyBinding" (list . "admin-class" "Deny") }}
{{- if and (or .Values.classes.whole.enabled .Values.classes.monitor.enabled) (include "dra.canMutate" .) }}
---
# Manifests for Intel's driver ask gpu.intel.com for admin access, to monitor GPUs or to share them. That
# must pass the counter check, and so fails once a GPU is in use. Such a request gets another class: the
# monitor's if it is for all GPUs however unhealthy, and otherwise the one of each GPU's offer for admin access.
# One that selects a mode was written for our offers, and is left alone.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  {{- include "dra.clusterMeta" (list . "admin-access") | nindent 2 }}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - {apiGroups: [resource.k8s.io], apiVersions: [v1], resources: [resourceclaims], operations: [CREATE, UPDATE]}
  mutations:
    # A spec is immutable, so an update is changed only to repeat what was done at creation.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          object.spec.?devices.?requests.orValue([]).transformList(i, r,
            has(r.exactly) && r.exactly.deviceClassName == "gpu.intel.com" && r.exactly.?adminAccess.orValue(false) &&
              !r.exactly.?selectors.orValue([]).exists(s, s.cel.expression.matches(r'\bmode\b')) &&
              (oldObject == null || oldObject.spec.devices.requests[?i].?exactly.?deviceClassName.orValue("") in ["gpu-monitor.intel.com", "gpu-admin.intel.com"]),
            JSONPatch{op: "replace", path: "/spec/devices/requests/" + string(i) + "/exactly/deviceClassName", value:
              oldObject != null ? oldObject.spec.devices.requests[i].exactly.deviceClassName :
              {{ .Values.classes.monitor.enabled }} && r.exactly.?allocationMode.orValue("") == "All" && !has(r.exactly.selectors) &&
                r.exactly.?tolerations.orValue([]).exists(t, t.?key.orValue("") == "" && t.?effect.orValue("") in ["", "NoSchedule"])
              ? "gpu-monitor.intel.com" : "gpu-admin.intel.com"})
---
{{ include "dra.mutationBinding" (list . "admin-access") }}
{{- end }}
