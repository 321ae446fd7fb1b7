{{- /*
The bindings select their GpuGate: one that is named and missing would cost the API server a request for each pod.
Each policy has one match condition, since all of several are evaluated.
*/}}
{{- define "dra.clusterGate" -}}
paramRef: {namespace: {{ .Release.Namespace | quote }}, selector: {}, parameterNotFoundAction: Allow}
{{- end }}
{{- if include "dra.canMutate" . }}
{{- $isGated := `object.spec.?schedulingGates.orValue([]).exists(gate, gate.name == "gpu.intel.com/planner")` }}
{{- $isPlacedByOthers := `(object.spec.?nodeName.orValue("") != "" || object.spec.schedulerName != "default-scheduler")` }}
# Has a pod that asks for our GPUs wait for the planner.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  {{- include "dra.clusterMeta" (list . "gate") | nindent 2 }}
spec:
  failurePolicy: Ignore
  # Later admission may give the pod a node, with which a gate is invalid, or another scheduler. The gate then goes again.
  reinvocationPolicy: IfNeeded
  paramKind: {apiVersion: gpu.resource.intel.com/v1alpha2, kind: GpuGate}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  matchConditions:
    # The last term finds a pod whose spec.nodeName the policy node-name has already turned into an affinity.
    - name: gate-is-missing-or-in-the-way
      expression: >-
        {{ $isGated }} ? {{ $isPlacedByOthers }} :
        (has(object.spec.resourceClaims) && params.metadata.namespace == request.namespace && object.spec.resourceClaims.exists(claim,
            has(claim.resourceClaimName) ? claim.resourceClaimName in params.spec.?claims.orValue([]) :
            claim.?resourceClaimTemplateName.orValue("") in params.spec.?templates.orValue([])) ||
          has(params.spec.resources) && [object.spec.containers, object.spec.?initContainers.orValue([])].exists(containers, containers.exists(container,
            container.?resources.?requests.orValue({}).exists(name,
              name.contains("/") && name in params.spec.resources && string(container.resources.requests[name]) != "0")))) &&
        !{{ $isPlacedByOthers }} &&
        !object.metadata.?annotations[?"kubernetes.io/config.mirror"].hasValue() &&
        !object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == "DaemonSet") &&
        !(object.spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms[?0].?matchFields.orValue([])
            .exists(field, field.operator == "In") &&
          object.spec.?tolerations.orValue([]).exists(t, !has(t.key) && t.?effect.orValue("") == "NoSchedule"))
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          [JSONPatch{op: "add", path: "/spec/schedulingGates", value:
            (object.spec.?schedulingGates.orValue([]).map(gate, gate.name != "gpu.intel.com/planner", string(gate.name)) +
              ({{ $isPlacedByOthers }} ? [] : ["gpu.intel.com/planner"])).map(name, {"name": name})}]
---
# For the templates and claims of the pod's namespace.
{{ include "dra.mutationBinding" (list . "gate") }}
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
---
# For the cluster's extended resources.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  {{- include "dra.clusterMeta" (list . "gate-resources") | nindent 2 }}
spec:
  policyName: intel-gpu-dra-gate
  {{- include "dra.clusterGate" . | nindent 2 }}
---
# Lets a pod's claims have the GPUs that are held for that pod. The scheduler makes the claim of an extended resource
# only once it has picked the devices.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  {{- include "dra.clusterMeta" (list . "held-for") | nindent 2 }}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  paramKind: {apiVersion: gpu.resource.intel.com/v1alpha2, kind: GpuGate}
  matchConstraints:
    resourceRules:
      - {apiGroups: [resource.k8s.io], apiVersions: [v1], resources: [resourceclaims], operations: [CREATE]}
  matchConditions:
    - name: of-a-pod-and-on-our-class
      expression: >-
        object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == "Pod" && owner.?controller.orValue(false)) &&
        !object.metadata.?annotations[?"resource.kubernetes.io/extended-resource-claim"].hasValue() &&
        object.spec.devices.requests.exists(r, (has(r.exactly) ? dyn([r.exactly]) : r.firstAvailable).exists(way, way.deviceClassName in params.spec.classes))
  variables:
    - name: pod
      expression: 'string(object.metadata.ownerReferences.filter(owner, owner.?controller.orValue(false))[0].uid)'
    - name: toleration
      expression: '{"key": "gpu.intel.com/held-for", "operator": "Equal", "value": variables.pod, "effect": "NoSchedule"}'
    # Each way to answer a request, with its path.
    - name: ways
      expression: >-
        object.spec.devices.requests.transformList(i, r, has(r.exactly)
          ? [[dyn(r.exactly), dyn(string(i) + "/exactly")]]
          : r.firstAvailable.transformList(j, way, [dyn(way), dyn(string(i) + "/firstAvailable/" + string(j))])).flatten()
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          variables.ways.map(entry,
            entry[0].deviceClassName in params.spec.classes && size(entry[0].?tolerations.orValue([])) < 16 &&
              !entry[0].?tolerations.orValue([]).exists(t, t.?key.orValue("") == variables.toleration.key && t.?value.orValue("") == variables.pod),
            JSONPatch{op: "add", path: "/spec/devices/requests/" + entry[1] + (has(entry[0].tolerations) ? "/tolerations/-" : "/tolerations"),
              value: has(entry[0].tolerations) ? dyn(variables.toleration) : dyn([variables.toleration])})
---
{{ include "dra.mutationBinding" (list . "held-for") }}
  {{- include "dra.clusterGate" . | nindent 2 }}
{{- end }}
