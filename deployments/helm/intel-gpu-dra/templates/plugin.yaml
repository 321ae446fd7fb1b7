{{- $plugin := .Values.plugin }}
{{- $kubelet := clean $plugin.kubeletRoot }}
{{- $host := .Values.simulator.enabled | ternary "/run/gpu-sim/root" "/host" }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "dra.meta" (list . "kubelet-plugin") | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "dra.selector" "kubelet-plugin" | nindent 6 }}
  template:
    metadata:
      {{- $annotations := merge (dict "kubectl.kubernetes.io/default-container" "kubelet-plugin") $plugin.podAnnotations }}
      {{- include "dra.podMeta" (list . "kubelet-plugin" (dict "podAnnotations" $annotations)) | nindent 6 }}
    spec:
      serviceAccountName: intel-gpu-dra-kubelet-plugin
      {{- include "dra.placement" (list . $plugin) | nindent 6 }}
      securityContext: {{ dict "seLinuxOptions" $plugin.seLinuxOptions | toJson }}
      {{- if .Values.simulator.enabled }}
      initContainers:
        - name: wait-for-simulator
          {{- include "dra.image" . | nindent 10 }}
          command: [gpu-sim, wait]
          securityContext: {runAsUser: 0, readOnlyRootFilesystem: true}
          volumeMounts:
            - {name: simulator, mountPath: /run/gpu-sim}
      {{- end }}
      containers:
        - name: kubelet-plugin
          {{- include "dra.image" . | nindent 10 }}
          command:
            - kubelet-plugin
            - --namespace={{ .Release.Namespace }}
            - --probe-address=:8081
            {{- if .Values.simulator.enabled }}
            - --procfs-root={{ $host }}/proc
            {{- end }}
            - {{ printf "--kubelet-root=%s" $kubelet | quote }}
            - --cdi-root=/cdi
            - --by-path={{ $plugin.byPath }}
            - --policy={{ $plugin.policy }}
            - --policy-resource={{ $plugin.policyResource }}
            - --settings-configmap=intel-gpu-dra-kubelet-plugin
            - --vfio={{ or .Values.classes.vfio.enabled .Values.classes.vfVFIO.enabled }}
            - --clear-after={{ $plugin.clearAfter }}
            {{- if $plugin.xpumd.enabled }}
            - {{ printf "--xpumd-socket=/xpumd/%s" (base $plugin.xpumd.socket) | quote }}
            {{- end }}
            - --vf-sizing={{ $plugin.vfSizing }}
            {{- with $plugin.vfCounts }}
            - --vf-counts={{ join "," . }}
            {{- end }}
            - --vf-linger={{ $plugin.vfLinger }}
            - --rescan-interval={{ $plugin.rescanInterval }}
            - --retire-after={{ $plugin.retireAfter }}
            - --prepare-timeout={{ $plugin.prepareTimeout }}
            - -v={{ $plugin.logLevel }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            # As variables, the roots also reach `kubectl exec ... kubelet-plugin discover`.
            - {name: SYSFS_ROOT, value: {{ $host }}/sys}
            - {name: DEVFS_ROOT, value: {{ $host }}/dev}
          {{- include "dra.probes" . | nindent 10 }}
          resources:
            {{- toYaml $plugin.resources | nindent 12 }}
          # It writes to sysfs, and opens device nodes that appear after it has started.
          securityContext: {privileged: true, runAsUser: 0, readOnlyRootFilesystem: true}
          volumeMounts:
            - {name: plugin, mountPath: {{ printf "%s/plugins/gpu.intel.com" $kubelet | quote }}}
            - {name: registry, mountPath: {{ printf "%s/plugins_registry" $kubelet | quote }}}
            - {name: cdi, mountPath: /cdi}
            {{- if $plugin.xpumd.enabled }}
            - {name: xpumd, mountPath: /xpumd, readOnly: true}
            {{- end }}
            {{- if .Values.simulator.enabled }}
            - {name: simulator, mountPath: /run/gpu-sim, mountPropagation: HostToContainer}
            {{- else }}
            - {name: sys, mountPath: /host/sys}
            - {name: dev, mountPath: /host/dev, readOnly: true}
            {{- end }}
      volumes:
        - name: plugin
          hostPath: {path: {{ printf "%s/plugins/gpu.intel.com" $kubelet | quote }}, type: DirectoryOrCreate}
        # Under a wrong root it is made, so that the plugin can start and say what is wrong.
        - name: registry
          hostPath: {path: {{ printf "%s/plugins_registry" $kubelet | quote }}, type: DirectoryOrCreate}
        {{- if $plugin.xpumd.enabled }}
        - name: xpumd
          hostPath: {path: {{ dir $plugin.xpumd.socket | quote }}, type: DirectoryOrCreate}
        {{- end }}
        - name: cdi
          hostPath: {path: {{ quote $plugin.cdiRoot }}, type: DirectoryOrCreate}
        {{- if .Values.simulator.enabled }}
        - name: simulator
          hostPath: {path: /run/gpu-sim, type: DirectoryOrCreate}
        {{- else }}
        - name: sys
          hostPath: {path: /sys, type: Directory}
        - name: dev
          hostPath: {path: /dev, type: Directory}
        {{- end }}
