#!/usr/bin/env bash
# The first process of a node's namespaces. Only its /var/lib and its logs outlast it.
#
# usage: node.sh NODE
set -euo pipefail
source /run/cluster/inside/common.sh
source /run/cluster/inside/isolate.sh
node=$1
address=$(address_of "$node")
pod_range=${address%.*.*}.0.0/16

# The control plane routes between the nodes. This needs its /proc.
connect() {
  ip link set lo up
  echo 1 >/proc/sys/net/ipv4/ip_forward
  ip link add uplink type veth peer name "$node" netns /proc/1/ns/net
  ip address add "$address" peer "$control_plane_address" dev uplink
  ip link set uplink up
  ip route add default via "$control_plane_address"
  nsenter --net=/proc/1/ns/net ip -batch - <<END
address add $control_plane_address peer $address dev $node
link set $node up
route add $pod_range via $address
END
}

mount_disks() {
  mkdir -p "/var/lib/nodes/$node" /run/cdi
  mount -n --bind "/var/lib/nodes/$node" /var/lib
  mount -n --bind "logs/$node" /var/log
  # Lets the mounts of a pod with Bidirectional propagation reach the node, though nothing beyond.
  mount -n --make-rshared /
}

set_up_pod_network() {
  ip link add cni0 type bridge
  # Unless its MAC address is set, a bridge changes it as pods come and go.
  ip link set cni0 address "$(ip -brief link show cni0 | awk '{ print $3 }')" up
  ip address add "$address/16" dev cni0
  mkdir -p /run/cni/net.d
  sed "s|@NODE_ADDRESS@|$address|; s|@POD_RANGE@|$pod_range|" inside/pods.conflist >/run/cni/net.d/pods.conflist
}

# /proc is still the control plane's, and so gives this process's ID there.
read -r pid _ </proc/self/stat
connect
isolate /run/cluster
cd /run/cluster
shield_sysctls
echo "$node" >/proc/sys/kernel/hostname
mount_disks
set_up_pod_network
echo "$pid" >"nodes/$node/pid"

supervise "$node/containerd" containerd --config inside/containerd.toml
wait_until test -e api-ready
supervise "$node/kubelet" kubelet --config inside/kubelet.yaml --hostname-override "$node" --node-ip "$address" \
  --kubeconfig "pki/$node.kubeconfig" --tls-cert-file "pki/$node.crt" --tls-private-key-file "pki/$node.key"
wait
