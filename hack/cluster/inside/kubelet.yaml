apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication:
  x509:
    clientCAFile: /run/cluster/pki/ca.crt
volumePluginDir: /var/lib/flex-volumes
# Nothing answers there, but without an address every pod gets a warning event.
clusterDNS: [10.96.0.10]
clusterDomain: cluster.local

# Room for bursts of pods.
maxPods: 250
kubeAPIQPS: 500
kubeAPIBurst: 1000
eventRecordQPS: 500
eventBurst: 1000

# The kubelet can ask for a new pod's claim before the API server's Node authorizer knows of the pod.
# It tries again at the next sync, which by default is 60 to 90 seconds later.
syncFrequency: 5s

# The host is taken as it is, and is not the kubelet's to manage.
failCgroupV1: false
failSwapOn: false
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
makeIPTablesUtilChains: false
resolvConf: ""

# /var/lib is a tmpfs, and cAdvisor takes any bind mount of it for the kubelet's disk. A kubelet that
# needs that disk's size exits at its start if the mount has gone, as containerd's temporary ones do.
localStorageCapacityIsolation: false

# Images cannot be pulled again, and a full host is no reason to evict.
imageGCHighThresholdPercent: 100
evictionHard:
  memory.available: 0%
  nodefs.available: 0%
  nodefs.inodesFree: 0%
  imagefs.available: 0%
