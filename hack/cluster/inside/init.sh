#!/usr/bin/env bash
# The first process of the cluster's namespaces, which hold the control plane. Those of the nodes
# nest in them, so when it ends, so does everything.
set -euo pipefail
state=$(cd "$(dirname "$0")/.." && pwd)
source "$state/inside/common.sh"
source "$state/inside/isolate.sh"
source "$state/inside/control-plane.sh"

# /proc is still the host's, and so gives this process's ID there.
read -r host_pid _ </proc/self/stat

isolate "$state"
# In memory, because overlayfs cannot stack on every file system that a checkout may be on.
mount -n -t tmpfs -o mode=755 tmpfs /var/lib
cd /run/cluster
export PATH=/run/cluster/bin:$PATH HOME=/run TMPDIR=/run
ip link set lo up
echo 1 >/proc/sys/net/ipv4/ip_forward
echo "$host_pid" >pid

start_etcd
for node in nodes/*; do supervise "${node#*/}" /run/cluster/inside/boot.sh "${node#*/}"; done
wait_until test -s kubeconfig
start_api_server
wait_until test -e api-ready
start_controllers
wait
