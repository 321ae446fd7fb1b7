# Refuses to allocate GPUs to a pod that a GpuQuota of its namespace has not admitted. If the policy fails,
# the controller still reserves nothing for that pod.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "dra.clusterMeta" (list . "quota") | nindent 2 }}
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: gpu.resource.intel.com/v1alpha2, kind: GpuQuota}
  matchConstraints:
    resourceRules:
      - {apiGroups: [resource.k8s.io], apiVersions: [v1], resources: [resourceclaims/status], operations: [UPDATE]}
  matchConditions:
    - name: newly-holds-a-gpu
      expression: >-
        !dyn(oldObject).?status.?allocation.hasValue() &&
        dyn(object).?status.?allocation.?devices.?results.orValue([]).exists(got,
          got.driver == "gpu.intel.com" && !got.?adminAccess.orValue(false) && got.device != "monitor")
  validations:
    - expression: >-
        dyn(object).status.?reservedFor.orValue([]).exists(consumer, consumer.uid in dyn(params).?status.?admittedPods.orValue([]))
      messageExpression: '"waiting for room in GpuQuota " + string(params.metadata.name)'
      reason: Forbidden
---
{{ include "dra.policyBinding" (list . "quota" "Deny") }}
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
