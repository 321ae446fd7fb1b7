# shellcheck shell=bash
# Everything that belongs to one node. Paths are relative to /run/cluster.
# Each function takes the node's name, and its address if it needs one.

set_up_node() {
  echo "$1" >/proc/sys/kernel/hostname
  mkdir -p "logs/$1" /run/cdi /run/cni/net.d
  mount -n --bind "logs/$1" /var/log
  # Lets the mounts of a pod with Bidirectional propagation reach the node, though not the host.
  mount -n --make-rshared /

  ip link add cni0 type bridge
  # Unless its MAC address is set, a bridge changes it as pods come and go.
  ip link set cni0 address "$(ip -brief link show cni0 | awk '{ print $3 }')" up
  ip address add "$2/16" dev cni0
  sed "s/@NODE_ADDRESS@/$2/; s/@POD_RANGE@/${2%.*.*}.0.0\/16/" inside/pods.conflist >/run/cni/net.d/pods.conflist
}

start_containerd() {
  supervise "$1/containerd" containerd --config inside/containerd.toml
}

start_kubelet() {
  supervise "$1/kubelet" kubelet --config inside/kubelet.yaml --hostname-override "$1" --node-ip "$2" \
    --kubeconfig "pki/$1.kubeconfig" --tls-cert-file "pki/$1.crt" --tls-private-key-file "pki/$1.key"
}
