# The labels of Intel's drivers, as the spec of a NodeFeatureRule.
rules:
  - name: intel-gpu-dra.gpu
    labels: {intel.feature.node.kubernetes.io/gpu: "true"}
    # Go's templates cannot add, so each count is the length of a text.
    labelsTemplate: |
      {{ range $gpu := .pci.device }}{{ $tally := "" }}
      {{ range $.pci.device }}{{ if and (eq .class $gpu.class) (eq .device $gpu.device) }}{{ $tally = print $tally "|" }}{{ end }}{{ end }}
      gpu.intel.com/device-id.{{ .class }}-{{ .device }}.present=true
      gpu.intel.com/device-id.{{ .class }}-{{ .device }}.count={{ len $tally }}
      {{ end }}
    matchFeatures:
      - feature: pci.device
        matchExpressions: &gpu
          vendor: {op: In, value: ["8086"]}
          class: {op: In, value: ["0300", "0380"]}
  - name: intel-gpu-dra.a-series
    labels: {gpu.intel.com/family: A_Series}
    matchFeatures:
      - feature: pci.device
        matchExpressions:
          <<: *gpu
          device: {op: InRegexp, value: ["^(569[0-7]|56a[0-6]|56b[0-3])$"]}
  - name: intel-gpu-dra.max-series
    labels: {gpu.intel.com/family: Max_Series}
    matchFeatures:
      - feature: pci.device
        matchExpressions:
          <<: *gpu
          device: {op: InRegexp, value: ["^(0b69|0bd[05679ab])$"]}
  - name: intel-gpu-dra.flex-series
    labels: {gpu.intel.com/family: Flex_Series}
    matchFeatures:
      - feature: pci.device
        matchExpressions:
          <<: *gpu
          device: {op: InRegexp, value: ["^(56c[0-2])$"]}
  - name: intel-gpu-dra.flex-170
    labels: {gpu.intel.com/product: Flex_170}
    labelsTemplate: gpu.intel.com/device.count={{ len .pci.device }}
    matchFeatures:
      - feature: pci.device
        matchExpressions:
          <<: *gpu
          device: {op: InRegexp, value: ["^(56c0)$"]}
  - name: intel-gpu-dra.flex-140
    labels: {gpu.intel.com/product: Flex_140}
    labelsTemplate: gpu.intel.com/device.count={{ len .pci.device }}
    matchFeatures:
      - feature: pci.device
        matchExpressions:
          <<: *gpu
          device: {op: InRegexp, value: ["^(56c1)$"]}
  - name: intel-gpu-dra.max-1100
    labels: {gpu.intel.com/product: Max_1100}
    labelsTemplate: gpu.intel.com/device.count={{ len .pci.device }}
    matchFeatures:
      - feature: pci.device
        matchExpressions:
          <<: *gpu
          device: {op: InRegexp, value: ["^(0bda)$"]}
  - name: intel-gpu-dra.max-1550
    labels: {gpu.intel.com/product: Max_1550}
    labelsTemplate: gpu.intel.com/device.count={{ len .pci.device }}
    matchFeatures:
      - feature: pci.device
        matchExpressions:
          <<: *gpu
          device: {op: InRegexp, value: ["^(0bd5)$"]}
