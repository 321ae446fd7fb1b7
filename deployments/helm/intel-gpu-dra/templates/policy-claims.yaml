# Warns of two slips in hand-written claims that Kubernetes accepts.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "dra.clusterMeta" (list . "claim-advice") | nindent 2 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [resource.k8s.io], apiVersions: [v1], resources: [resourceclaims, resourceclaimtemplates], operations: [CREATE]}
  variables:
    - name: requests
      expression: >-
        {{- include "dra.requests" . | nindent 8 }}
  validations:
    - expression: >-
        variables.requests.all(ways, ways.all(r,
          !(r.deviceClassName.matches("^gpu(-[a-z-]+)?[.]intel[.]com$") || r.?capacity.?requests.?millicores.hasValue()) ||
          !r.?capacity.?requests.?memory.hasValue() || string(r.capacity.requests.memory) == "0" ||
          !quantity(string(r.capacity.requests.memory)).isLessThan(quantity("1Mi"))))
      message: "capacity.requests.memory is in bytes, and this is less than 1Mi; write 4096Mi or 4Gi, not 4096"
    - expression: >-
        variables.requests.all(ways, ways.all(r,
          !(r.deviceClassName in ["gpu-shared.intel.com", "gpu-vf.intel.com"]) || r.?capacity.?requests.?memory.hasValue() ||
          !r.?selectors.orValue([]).exists(s, s.?cel.?expression.orValue("").matches("capacity.*memory"))))
      message: "a selector on memory only picks a GPU by its size; to get that much of it, set capacity.requests.memory"
---
{{ include "dra.policyBinding" (list . "claim-advice" "Warn") }}
{{- if and .Values.classes.monitor.enabled (.Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy") }}
---
# Intel's driver has monitors ask for all of gpu.intel.com with admin access. That must pass the
# counter check, and so fails once a GPU is in use. Such a request gets the monitor class instead.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  {{- include "dra.clusterMeta" (list . "monitor-class") | nindent 2 }}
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
              r.exactly.?allocationMode.orValue("") == "All" && !has(r.exactly.selectors) &&
              (oldObject == null || oldObject.spec.devices.requests[?i].?exactly.?deviceClassName.orValue("") == "gpu-monitor.intel.com"),
            JSONPatch{op: "replace", path: "/spec/devices/requests/" + string(i) + "/exactly/deviceClassName", value: "gpu-monitor.intel.com"})
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  {{- include "dra.clusterMeta" (list . "monitor-class") | nindent 2 }}
spec:
  policyName: intel-gpu-dra-monitor-class
{{- end }}
