{{- if and (or .Values.classes.whole.enabled .Values.classes.monitor.enabled) (include "dra.canMutate" .) }}
# Manifests for Intel's driver ask gpu.intel.com for admin access, to monitor GPUs or to share them. That
# must pass the counter check, and so fails once a GPU is in use. Such a request gets another class: the
# monitor's if it is for all GPUs however sick, and otherwise the one of each GPU's offer for admin access.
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
              (oldObject == null || oldObject.spec.devices.requests[?i].?exactly.?deviceClassName.orValue("") in ["gpu-monitor.intel.com", "gpu-admin.intel.com"]),
            JSONPatch{op: "replace", path: "/spec/devices/requests/" + string(i) + "/exactly/deviceClassName", value:
              oldObject != null ? oldObject.spec.devices.requests[i].exactly.deviceClassName :
              {{ .Values.classes.monitor.enabled }} && r.exactly.?allocationMode.orValue("") == "All" && !has(r.exactly.selectors) &&
                r.exactly.?tolerations.orValue([]).exists(t, t.?key.orValue("") == "" && t.?effect.orValue("") in ["", "NoSchedule"])
              ? "gpu-monitor.intel.com" : "gpu-admin.intel.com"})
---
{{ include "dra.mutationBinding" (list . "admin-access") }}
{{- end }}
