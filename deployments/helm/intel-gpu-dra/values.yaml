image:
  # No public image exists: build one with `make image`, and put it where your nodes can pull it.
  repository: localhost/intel-gpu-dra
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The DeviceClasses to install.
classes:
  whole:
    enabled: true  # gpu.intel.com
  shared:
    enabled: true  # gpu-shared.intel.com
  vf:
    enabled: true  # gpu-vf.intel.com
  monitor:
    enabled: true  # gpu-monitor.intel.com

# Lets Alertmanager taint GPUs, through the Service alert-webhook. See docs/alerts.md.
alerts:
  enabled: false
  # A Secret with the bearer token under the key "token". By default, one is generated.
  existingSecret: ""
  # The alert names to accept. By default, all.
  names: []
  # Labels that a notification must be grouped by, with the values to accept, as in
  # {namespace: [monitoring]}.
  groups: {}

controller:
  # One leads; the others stand by.
  replicas: 2
  # How long a GPU may stay held with no allocation before it is tainted.
  strandedAfter: 15s
  logLevel: 0
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 1Gi}
  priorityClassName: system-cluster-critical
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
  affinity: {}
  podAnnotations: {}

plugin:
  # packed fills GPUs that are in use first; balanced takes the emptiest.
  policy: packed
  # exact gives each VF the size asked for, where the kernel can; equal gives each 1/N of the GPU.
  vfSizing: exact
  # The numbers of VFs to offer each GPU with. By default, up to three that suit the model.
  vfCounts: []
  # How long a GPU keeps its VFs after their last claim, so that the next finds them enabled.
  vfLinger: 30s
  # What containers find in /dev/dri/by-path: links, nodes (device files) or none. Links need a hook
  # that the runtime runs from the kubelet's directory.
  byPath: links
  kubeletRoot: /var/lib/kubelet
  # Where the container runtime reads CDI specs.
  cdiRoot: /var/run/cdi
  # How often to look for changes to the GPUs.
  rescanInterval: 15s
  # How long an offer that is no longer wanted stays after its last claim.
  retireAfter: 30s
  # How long to wait for a claim's devices before the kubelet has to ask again. Below 45s.
  prepareTimeout: 40s
  logLevel: 0
  resources:
    requests: {cpu: 10m, memory: 48Mi}
    limits: {memory: 512Mi}
  priorityClassName: system-node-critical
  nodeSelector: {kubernetes.io/os: linux}
  tolerations:
    - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
    - {key: node.kubernetes.io/gpu, operator: Exists, effect: NoSchedule}
  affinity: {}
  podAnnotations: {}

# Gives every node of the plugin simulated GPUs in place of its real ones. It needs /dev/fuse.
simulator:
  enabled: false
  # Presets and counts.
  gpus: flex-170:2,arc-pro-b60:1
  # A machine description, which replaces gpus. See docs/simulator.md.
  machine: {}
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 512Mi}
