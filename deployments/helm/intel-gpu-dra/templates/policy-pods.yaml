{{- /*
A pod with spec.nodeName passes the scheduler by, and the kubelet would start it without the GPU of its
extended resource. This matches such a pod, for each class, unless a device plugin serves its node.
*/}}
{{- define "dra.ifPinned" -}}
failurePolicy: Ignore
paramKind: {apiVersion: resource.k8s.io/v1, kind: DeviceClass}
matchConstraints:
  resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
matchConditions:
  - name: pinned-to-a-node-without-a-device-plugin
    expression: >-
      object.spec.?nodeName.orValue("") != "" && !object.metadata.?annotations[?"kubernetes.io/config.mirror"].hasValue() &&
      params.?spec.?selectors.orValue([]).exists(s, s.cel.expression.contains("gpu.intel.com")) &&
      (object.spec.containers + object.spec.?initContainers.orValue([])).exists(container,
        ["deviceclass.resource.kubernetes.io/" + string(params.metadata.name), string(params.?spec.?extendedResourceName.orValue(""))].exists(name,
          string(container.?resources.?limits[?name].orValue("0")) != "0")) &&
      !(object.spec.nodeName in params.metadata.?annotations[?"gpu.resource.intel.com/device-plugin-nodes"].orValue("").split(","))
{{- end }}
{{- if include "dra.canMutate" . }}
# Sends the pod through the scheduler, to the same node. As with spec.nodeName, no NoSchedule taint stops it.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  {{- include "dra.clusterMeta" (list . "node-name") | nindent 2 }}
spec:
  reinvocationPolicy: Never
  {{- include "dra.ifPinned" . | nindent 2 }}
  variables:
    - name: terms
      expression: 'object.spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([])'
    - name: field
      expression: '{"key": dyn("metadata.name"), "operator": dyn("In"), "values": dyn([object.spec.nodeName])}'
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          {{- $required := "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution" }}
          (has(object.spec.affinity) ? [] : [JSONPatch{op: "add", path: "/spec/affinity", value: {}}]) +
          (object.spec.?affinity.?nodeAffinity.hasValue() ? [] : [JSONPatch{op: "add", path: "/spec/affinity/nodeAffinity", value: {}}]) +
          (size(variables.terms) == 0
            ? [JSONPatch{op: "add", path: "{{ $required }}", value: {"nodeSelectorTerms": [{"matchFields": [variables.field]}]}}]
            : variables.terms.transformList(i, term, JSONPatch{op: "add",
                path: "{{ $required }}/nodeSelectorTerms/" + string(i) + (has(term.matchFields) ? "/matchFields/-" : "/matchFields"),
                value: has(term.matchFields) ? dyn(variables.field) : dyn([variables.field])})) +
          (has(object.spec.tolerations) ? [] : [JSONPatch{op: "add", path: "/spec/tolerations", value: []}]) +
          [JSONPatch{op: "add", path: "/spec/tolerations/-", value: {"operator": "Exists", "effect": "NoSchedule"}},
           JSONPatch{op: "remove", path: "/spec/nodeName"}]
---
{{ include "dra.mutationBinding" (list . "node-name") }}
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
{{- else }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "dra.clusterMeta" (list . "node-name") | nindent 2 }}
spec:
  {{- include "dra.ifPinned" . | nindent 2 }}
  validations:
    - expression: "false"
      messageExpression: >-
        "with spec.nodeName this pod would start without its GPU; write nodeSelector: {kubernetes.io/hostname: " + object.spec.nodeName + "} instead"
---
{{ include "dra.bindToEachClass" (list . "node-name") }}
{{- end }}
---
{{- $units := int .Values.devicePlugin.sharedDevNum }}
{{- range .Values.plugin.rules }}
{{- $units = max $units (.sharedDevNum | default 1) }}
{{- end }}
{{- $served := list "i915" "xe" "millicores" "memory.max" }}
{{- if .Values.devicePlugin.monitoring.enabled }}
{{- $served = concat $served (list "monitoring" "i915_monitoring" "xe_monitoring") }}
{{- end }}
# Warns of the device plugin's limits that mean something else under DRA, or nothing.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "dra.clusterMeta" (list . "pod-advice") | nindent 2 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
      - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets, daemonsets], operations: [CREATE, UPDATE]}
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs, cronjobs], operations: [CREATE]}
  variables:
    - name: pod
      expression: 'dyn(object).spec.?jobTemplate.?spec.or(optional.of(dyn(object).spec)).value().?template.?spec.orValue(dyn(object).spec)'
    - name: limits
      expression: >-
        (variables.pod.containers + variables.pod.?initContainers.orValue([])).map(container, container.?resources.?limits.orValue({}))
        .filter(limits, limits.exists(name, name.startsWith("gpu.intel.com/")))
    - name: sized
      expression: 'variables.limits.filter(limits, "gpu.intel.com/millicores" in limits || "gpu.intel.com/memory.max" in limits)'
    - name: several
      expression: >-
        variables.limits.map(limits, ["gpu.intel.com/i915", "gpu.intel.com/xe"].map(name, quantity(string(limits[?name].orValue("0"))).asInteger()).max())
    - name: unknown
      expression: >-
        variables.limits.map(limits, limits.filter(name, name.startsWith("gpu.intel.com/") && !(name.substring(14) in {{ toJson $served }})))
        .filter(names, size(names) > 0)
  validations:
    - expression: 'size(variables.sized) == 0'
      messageExpression: >-
        [variables.several[variables.limits.indexOf(variables.sized[0])]].map(units, [units > 1 ? units : 1].map(count,
          "DRA serves neither gpu.intel.com/millicores nor gpu.intel.com/memory.max, so the pod would wait for ever. " +
          "Remove its gpu.intel.com limits, apply a GpuClaimParameters with spec: {count: " + string(count) +
          ", millicores: " + string(quantity(string(variables.sized[0][?"gpu.intel.com/millicores"].orValue(string(count)))).asInteger() / count) +
          ("gpu.intel.com/memory.max" in variables.sized[0]
            ? ", memory: " + string((quantity(string(variables.sized[0]["gpu.intel.com/memory.max"])).asInteger() / count + 1048575) / 1048576) : "") +
          "}, and name that in resourceClaims as resourceClaimTemplateName" +
          ("gpu.intel.com/memory.max" in variables.sized[0] ? ". For an integrated GPU, leave out memory" : ""))[0])[0]
    {{- if gt $units 1 }}
    - expression: 'size(variables.sized) > 0 || variables.several.all(units, units <= 1)'
      messageExpression: >-
        [variables.several.max()].map(units,
          "under DRA, " + string(units) + " units in one container are " + string(units) + " different GPUs. For one GPU, ask for 1 unit; " +
          "or remove the limit, apply a GpuClaimParameters with spec: {millicores: " + string([1000, units * 1000 / {{ $units }}].min()) +
          "}, and name that in resourceClaims as resourceClaimTemplateName")[0]
    {{- end }}
    - expression: 'size(variables.unknown) == 0'
      messageExpression: >-
        "this driver's chart serves no resource " + string(variables.unknown[0][0]) + (variables.unknown[0][0].endsWith("monitoring")
          ? "; write gpu.intel.com/monitoring, and set the Helm value devicePlugin.monitoring.enabled" : "; write gpu.intel.com/i915 or gpu.intel.com/xe")
---
{{ include "dra.policyBinding" (list . "pod-advice" "Warn") }}
