#!/usr/bin/env bash
# The first process of the cluster's namespaces. When it ends, so does everything in them.
#
# usage: init.sh NODE_NAME NODE_ADDRESS
set -euo pipefail
node=$1
address=$2
state=$(cd "$(dirname "$0")/.." && pwd)
source "$state/inside/isolate.sh"
source "$state/inside/control-plane.sh"
source "$state/inside/node.sh"

# supervise NAME COMMAND... keeps a component running, so that tests can kill it to see it restart.
supervise() {
  while true; do
    "${@:2}" &>>"logs/$1.log" || true
    echo "$1" >>logs/exits
    sleep 1
  done &
}

wait_until() { until "$@"; do sleep 0.1; done; }

# /proc is still the host's, and so gives this process's ID there.
read -r host_pid _ </proc/self/stat

isolate "$state"
cd /run/cluster
export PATH=/run/cluster/bin:$PATH HOME=/run TMPDIR=/run
set_up_node "$node" "$address"
echo "$host_pid" >pid

start_etcd
start_containerd "$node"
wait_until test -s kubeconfig
start_api_server "$address"
wait_until test -e api-ready
start_controllers
start_kubelet "$node" "$address"
wait
