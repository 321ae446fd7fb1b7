{{- if .Values.simulator.enabled }}
{{- $machine := .Values.simulator.machine }}
{{- if $machine }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "dra.meta" (list . "simulator") | nindent 2 }}
data:
  machine.yaml: {{ toYaml $machine | quote }}
---
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "dra.meta" (list . "simulator") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "dra.meta" (list . "simulator") | nindent 2 }}
rules:
  {{- include "dra.privilegedRule" . | nindent 2 }}
---
{{ include "dra.roleBinding" (list . "simulator" "Role") }}
---
# A pod of its own, so that the simulated kernel outlives the plugin as a real one does.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "dra.meta" (list . "simulator") | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "dra.selector" "simulator" | nindent 6 }}
  template:
    metadata:
      {{- $annotations := dict "checksum/machine" (toYaml $machine | sha256sum) "cluster-autoscaler.kubernetes.io/enable-ds-eviction" "false" }}
      {{- include "dra.podMeta" (list . "simulator" (dict "podAnnotations" $annotations)) | nindent 6 }}
    spec:
      serviceAccountName: intel-gpu-dra-simulator
      automountServiceAccountToken: false
      # To see which containers have a GPU open.
      hostPID: true
      {{- include "dra.nodePlacement" . | nindent 6 }}
      securityContext: {{ dict "seLinuxOptions" .Values.plugin.seLinuxOptions | toJson }}
      containers:
        - name: simulator
          {{- include "dra.image" . | nindent 10 }}
          command:
            - gpu-sim
            - serve
            - --watch-proc=/proc
            {{- if $machine }}
            - --machine=/machine/machine.yaml
            {{- else }}
            - {{ printf "--gpus=%s" .Values.simulator.gpus | quote }}
            {{- end }}
          readinessProbe:
            exec: {command: [gpu-sim, wait, --timeout=3s]}
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.simulator.resources | nindent 12 }}
          securityContext: {privileged: true, runAsUser: 0, readOnlyRootFilesystem: true}
          volumeMounts:
            - {name: simulator, mountPath: /run/gpu-sim, mountPropagation: Bidirectional}
            {{- if $machine }}
            - {name: machine, mountPath: /machine, readOnly: true}
            {{- end }}
      volumes:
        - name: simulator
          hostPath: {path: /run/gpu-sim, type: DirectoryOrCreate}
        {{- if $machine }}
        - name: machine
          configMap: {name: intel-gpu-dra-simulator}
        {{- end }}
{{- end }}
