# Each expression is a query and a threshold, so that a test can run the query alone.
groups:
  - name: intel-gpu-dra
    rules:
      - alert: IntelGpuControllerMissing
        expr: (sum(intel_gpu_dra_leader) or vector(0)) < 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No controller leads, so new GPU pods wait. Run kubectl gpu doctor."
      - alert: IntelGpuPluginNotReady
        # A plugin that dies leaves its status Ready, but its own metrics go.
        expr: max by (node) (intel_gpu_dra_node_ready) * (count by (node) (intel_gpu_dra_kubelet_disagreements) or 0 * max by (node) (intel_gpu_dra_node_ready)) < 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The plugin of {{ $labels.node }} is not Ready, or cannot be scraped. Run kubectl gpu doctor."
      - alert: IntelGpuSick
        expr: max by (node, gpu, reason) (intel_gpu_dra_gpu_taint{reason=~"Hardware.*|HeldWithoutAllocation"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.node }} is tainted with {{ $labels.reason }}."
      - alert: IntelGpuKubeletDisagrees
        expr: max by (node) (intel_gpu_dra_kubelet_disagreements) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The plugin and the kubelet of {{ $labels.node }} differ on who uses a device. Run kubectl gpu status."
      - alert: IntelGpuOperationsFailing
        expr: sum by (operation) (increase(intel_gpu_dra_operations_total{result="error"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The operation {{ $labels.operation }} keeps failing. Run kubectl gpu why on a waiting pod."
      - alert: IntelGpuPodOverMemory
        expr: max by (node, gpu, pod_namespace, pod_name) (intel_gpu_dra_pod_memory_exceeded) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Pod {{ $labels.pod_namespace }}/{{ $labels.pod_name }} stays over its memory on GPU {{ $labels.gpu }} of {{ $labels.node }}. Run kubectl gpu top."
      - alert: IntelGpuMemoryNearlyAllocated
        expr: sum(intel_gpu_dra_gpu_allocated_memory_bytes) / sum(intel_gpu_dra_gpu_capacity_memory_bytes) > 0.9
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "Claims hold {{ $value | humanizePercentage }} of the cluster's GPU memory."
