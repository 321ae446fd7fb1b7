# Warns of slips in hand-written claims that Kubernetes accepts.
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
    - name: fractions
      expression: >-
        variables.requests.map(ways, ways.filter(r, r.?capacity.?requests.?millicores.hasValue())
          .map(r, quantity(string(r.capacity.requests.millicores)).asApproximateFloat()).filter(amount, amount > 0.0 && amount < 1.0))
        .filter(found, size(found) > 0).map(found, found[0])
    - name: unknownCapacities
      expression: >-
        variables.requests.map(ways, ways.filter(r, r.deviceClassName.matches("^gpu(-[a-z0-9-]+)?[.]intel[.]com$"))
          .map(r, r.?capacity.?requests.orValue({}).filter(name, !(name in ["memory", "millicores", "shares", "vfs"]))).filter(names, size(names) > 0))
        .filter(found, size(found) > 0).map(found, string(found[0][0]))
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
    - expression: 'size(variables.fractions) == 0'
      messageExpression: >-
        "capacity.requests.millicores counts thousandths of a GPU already, and this is rounded up to 1; write " +
        string(int(variables.fractions[0] * 1000.0 + 0.5))
    - expression: 'size(variables.unknownCapacities) == 0'
      messageExpression: >-
        "no Intel GPU has a capacity " + variables.unknownCapacities[0] + ", so this claim would wait for ever; write memory or millicores"
    {{- if not (include "dra.consumableShares" .) }}
    - expression: 'variables.requests.all(ways, ways.all(r, r.deviceClassName != "gpu.intel.com" || !r.?capacity.?requests.?shares.hasValue()))'
      message: "class gpu.intel.com gives whole GPUs, which have no shares; set the Helm value plugin.consumableShares to a number, or ask class gpu-shared.intel.com for millicores"
    {{- end }}
---
{{ include "dra.policyBinding" (list . "claim-advice" "Warn") }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "dra.clusterMeta" (list . "parameters-advice") | nindent 2 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [gpu.resource.intel.com], apiVersions: [v1alpha2], resources: [gpuclaimparameters], operations: [CREATE, UPDATE]}
  variables:
    - name: memory
      expression: 'int(dyn(object).?spec.?memory.orValue(0))'
  validations:
    - expression: 'variables.memory == 0 || variables.memory >= 128'
      messageExpression: >-
        "spec.memory is in MiB, so this asks for " + string(variables.memory) + " MiB; for " + string(variables.memory) +
        " GiB, write " + string(variables.memory * 1024)
---
{{ include "dra.policyBinding" (list . "parameters-advice" "Warn") }}
