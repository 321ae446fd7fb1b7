# Every replica answers the API server, leader or not.
apiVersion: v1
kind: Service
metadata:
  {{- include "dra.meta" (list . "quota") | nindent 2 }}
spec:
  selector:
    {{- include "dra.selector" "controller" | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: 10250}
---
# The controller keeps its certificates here.
apiVersion: v1
kind: Secret
metadata:
  {{- include "dra.meta" (list . "quota") | nindent 2 }}
---
# The controller adds a webhook for the namespaces that have a GpuQuota. An uninstall takes it away.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "dra.clusterMeta" (list . "quota") | nindent 2 }}
---
# Narrows two rights that quotas need, and that RBAC gives only whole.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "dra.clusterMeta" (list . "quota-writes") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/status], operations: [UPDATE]}
      - {apiGroups: [admissionregistration.k8s.io], apiVersions: [v1], resources: [validatingwebhookconfigurations], operations: [UPDATE]}
  matchConditions:
    - name: from-the-controller
      expression: 'request.userInfo.username == {{ include "dra.user" (list . "controller") | quote }}'
  validations:
    - expression: >-
        request.kind.kind != "Pod" || !has(dyn(oldObject).spec.nodeName) && dyn(object).status.phase == dyn(oldObject).status.phase &&
        ["labels", "annotations", "finalizers"].all(field, dyn(object.metadata)[?field] == dyn(oldObject.metadata)[?field])
      message: the controller may write only the status of a pod that is not scheduled, and not its phase
      reason: Forbidden
    - expression: >-
        dyn(object).?webhooks.orValue([]).all(webhook, webhook.?rules.orValue([]).all(rule,
          rule.apiGroups == ["resource.k8s.io"] && rule.resources.all(r, r in ["resourceclaims", "resourceclaims/status"])))
      message: the controller's webhook may see only ResourceClaims
      reason: Forbidden
---
{{ include "dra.policyBinding" (list . "quota-writes" "Deny") }}
