{{- /*
A DeviceClass that was written for Intel's driver selects no mode, and so admits every offer of a GPU.
These go by the words in the selectors of the class and of the request.
*/}}
{{- $namesMode := `r'\bmode["\x27\]]*\s*(==|in\b)|==\s*["\x27]monitor["\x27]|allowMultipleAllocations'` }}
{{- $mentionsMode := `r'\bmode\b'` }}
{{- $mentionsVFs := `r'["\x27]vf["\x27]|vfCount'` }}
{{- $added := `'device.driver != "gpu.intel.com" || cel.bind(gpu, device.attributes["gpu.intel.com"], '` }}
{{- $selectors := printf `(params.?spec.?selectors.orValue([]) + way.?selectors.orValue([])).map(s, !s.cel.expression.startsWith(%s), string(s.cel.expression)).join(" ")` $added }}
{{- define "dra.eachOwnClass" -}}
paramRef:
  parameterNotFoundAction: Allow
  selector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: NotIn, values: [intel-gpu-dra]}
      - {key: app.kubernetes.io/managed-by, operator: NotIn, values: [intel-gpu-dra-controller]}
{{- end }}
{{- if include "dra.canMutate" . }}
# Adds a selector to each request on such a class, for the offers that the request means.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  {{- include "dra.clusterMeta" (list . "default-mode") | nindent 2 }}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  paramKind: {apiVersion: resource.k8s.io/v1, kind: DeviceClass}
  matchConstraints:
    resourceRules:
      - {apiGroups: [resource.k8s.io], apiVersions: [v1], resources: [resourceclaims], operations: [CREATE, UPDATE]}
  variables:
    # Each way to answer a request, with its path and its selectors before an update.
    - name: ways
      expression: >-
        object.spec.?devices.?requests.orValue([]).transformList(i, r, has(r.exactly)
          ? [[dyn(r.exactly), dyn(string(i) + "/exactly"), dyn(oldObject == null ? [] : oldObject.spec.devices.requests[?i].?exactly.?selectors.orValue([]))]]
          : r.?firstAvailable.orValue([]).transformList(j, way, [dyn(way), dyn(string(i) + "/firstAvailable/" + string(j)),
              dyn(oldObject == null ? [] : oldObject.spec.devices.requests[?i].?firstAvailable[?j].?selectors.orValue([]))])
        ).flatten().filter(entry, entry[0].deviceClassName == params.metadata.name)
    - name: added
      expression: >-
        variables.ways.map(entry, [entry[0]].map(way, [{{ $selectors }}].map(words,
          way.?selectors.orValue([]).exists(s, s.cel.expression.startsWith({{ $added }})) ||
          !words.contains("gpu.intel.com") || words.matches({{ $namesMode }}) ? "" :
          {{ $added }} + (
            way.?adminAccess.orValue(false) ? 'gpu.?adminAccess.orValue(false)' :
            (params.?spec.?config.hasValue() ? 'gpu.mode in ["whole", "vfio"]' :
              way.?capacity.?requests.hasValue() || words.matches({{ $mentionsMode }}) ? 'gpu.mode in ["whole", "shared", "vf"]' :
              'gpu.mode == gpu.?defaultMode.orValue("whole")') +
            (words.matches({{ $mentionsVFs }}) ? ' || gpu.mode == "vf"' : '')
          ) + ')')[0])[0])
  mutations:
    # A spec is immutable, so an update is changed only to repeat what was done at creation.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          variables.ways.transformList(i, entry,
            oldObject == null ? variables.added[i] != "" :
              size(entry[2]) == size(entry[0].?selectors.orValue([])) + 1 && entry[2][size(entry[2]) - 1].cel.expression.startsWith({{ $added }}),
            JSONPatch{op: "add", path: "/spec/devices/requests/" + entry[1] + "/selectors", value:
              (entry[0].?selectors.orValue([]).map(s, s.cel.expression) + [oldObject == null ? variables.added[i] : entry[2][size(entry[2]) - 1].cel.expression])
              .map(expression, {"cel": {"expression": expression}})})
---
{{ include "dra.mutationBinding" (list . "default-mode") }}
  {{- include "dra.eachOwnClass" . | nindent 2 }}
---
# The scheduler allocates for an extended resource before any claim exists, so there the class gets the selector.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  {{- include "dra.clusterMeta" (list . "class-mode") | nindent 2 }}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - {apiGroups: [resource.k8s.io], apiVersions: [v1], resources: [deviceclasses], operations: [CREATE, UPDATE]}
  variables:
    - name: words
      expression: object.spec.?selectors.orValue([]).map(s, string(s.cel.expression)).join(" ")
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          !has(object.spec.extendedResourceName) || !variables.words.contains("gpu.intel.com") ||
          variables.words.matches({{ $mentionsMode }}) || variables.words.matches({{ $namesMode }}) ? [] :
          [JSONPatch{op: "add", path: "/spec/selectors/-", value: {"cel": {"expression":
            'device.driver != "gpu.intel.com" || device.attributes["gpu.intel.com"].mode in [' +
            (has(object.spec.config) ? '"whole", "vfio"' : 'device.attributes["gpu.intel.com"].?defaultMode.orValue("whole")') +
            (variables.words.matches({{ $mentionsVFs }}) ? ', "vf"]' : ']')}}}]
---
{{ include "dra.mutationBinding" (list . "class-mode") }}
---
{{- end }}
# Refuses the allocation of any other offer, so that the pod waits. That is for claims which the selector
# has not guided: those of implicit extended resources, and those that are older than their class.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "dra.clusterMeta" (list . "default-mode") | nindent 2 }}
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: resource.k8s.io/v1, kind: DeviceClass}
  matchConstraints:
    resourceRules:
      - {apiGroups: [resource.k8s.io], apiVersions: [v1], resources: [resourceclaims/status], operations: [UPDATE]}
  matchConditions:
    - name: newly-allocated
      expression: >-
        !dyn(oldObject).?status.?allocation.hasValue() &&
        dyn(object).?status.?allocation.?devices.?results.orValue([]).exists(got, got.driver == "gpu.intel.com")
  validations:
    - expression: >-
        dyn(object).spec.devices.requests.all(r, (has(r.exactly) ? dyn([r.exactly]) : r.firstAvailable).all(way,
          way.deviceClassName != params.metadata.name || way.?adminAccess.orValue(false) || [{{ $selectors }}].all(words,
            dyn(object).status.allocation.devices.results.all(got,
              got.driver != "gpu.intel.com" || got.request != (has(r.exactly) ? r.name : r.name + "/" + way.name) ||
              !got.device.endsWith("-admin") && (words.matches({{ $namesMode }}) || got.device != "monitor" && (
                !has(got.shareID) || way.?capacity.?requests.hasValue() || words.matches({{ $mentionsMode }}) ||
                (got.device.endsWith("-shared") ? {{ include "dra.consumableShares" . | default "false" }} : words.matches({{ $mentionsVFs }}))))))))
      messageExpression: >-
        "DeviceClass " + params.metadata.name + " selects no mode, so the claim waits for a whole GPU; " +
        'add && device.attributes["gpu.intel.com"].mode == "whole" to its selector'
      reason: Forbidden
---
{{ include "dra.policyBinding" (list . "default-mode" "Deny") }}
  {{- include "dra.eachOwnClass" . | nindent 2 }}
