# shellcheck shell=bash
# Shared by the scripts that run on the host.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
state=$root/.cluster
# Named after the checkout, so that two checkouts do not collide, and so that down.sh can find a
# cluster whose files are gone.
cgroup_name=intel-gpu-dra-$(sha256sum <<<"$root" | cut -c1-12)

# Seconds to wait for a node whose processor is emulated.
guest_patience=900

default_gpus=flex-170:2,arc-pro-b60:1
export GPUS=${GPUS:-$default_gpus}

source "$root/hack/cluster/inside/common.sh"

# sudo drops Go's usual place from PATH, and su the sbin directories.
PATH=$PATH:/usr/local/go/bin:/usr/sbin:/sbin

require_root() { [ "$EUID" = 0 ] || die "The local cluster needs root: run this again with sudo."; }

# give_to_caller PATH... makes files the property of the user who ran sudo or, without sudo, of the checkout's owner.
give_to_caller() { chown -hR "${SUDO_UID:-$(stat -c %u "$root")}:${SUDO_GID:-$(stat -c %g "$root")}" "$@"; }

kubectl() { KUBECACHEDIR=$state/cache "$state/bin/kubectl" --kubeconfig "$state/kubeconfig" "$@"; }
helm() { KUBECACHEDIR=$state/cache "$state/bin/helm" --kubeconfig "$state/kubeconfig" "$@"; }

# cluster_pid prints the ID of the cluster's first process. It fails if the pid file is stale.
cluster_pid() {
  local pid
  { read -r pid <"$state/pid"; } 2>/dev/null && grep -qs "/$cgroup_name/" "/proc/$pid/cgroup" && echo "$pid"
}

cluster_is_up() { cluster_pid >/dev/null && kubectl get --raw /readyz --request-timeout 10s &>/dev/null; }

# node_names prints the nodes of the cluster that has been prepared.
node_names() { ls "$state/nodes"; }

# proc_of [NODE] prints the directory in /proc of a node's first process, or of the control plane's.
proc_of() {
  local cluster pid=1
  cluster=$(cluster_pid) || die "The cluster is not running: start it with hack/cluster/up.sh."
  if (($#)); then
    node_names | grep -qxF -- "$1" || die "There is no node \"$1\". The cluster has: $(node_names | xargs)"
    { read -r pid <"$state/nodes/$1/pid"; } 2>/dev/null && [ -d "/proc/$cluster/root/proc/$pid" ] || die "$1 is rebooting."
  fi
  echo "/proc/$cluster/root/proc/$pid"
}

# enter PROC_DIR COMMAND... replaces the shell with a command in the namespaces of that process.
enter() {
  exec nsenter --mount="$1/ns/mnt" --net="$1/ns/net" --pid="$1/ns/pid" --uts="$1/ns/uts" --ipc="$1/ns/ipc" -- "${@:2}"
}

# await_new FILE OLD waits until a pid file holds another ID.
await_new() {
  local deadline=$((SECONDS + 60)) pid
  until { read -r pid <"$1"; } 2>/dev/null && [ "$pid" != "$2" ]; do
    ((SECONDS < deadline)) || die "It has not started again after a minute: see $state/logs."
    sleep 0.1
  done
}

# load_image ARCHIVE makes an image available on every node.
load_image() {
  local node
  for node in $(node_names); do
    "$root/hack/cluster/enter.sh" --node "$node" ctr -n k8s.io images import --local - <"$1" >/dev/null
  done
}

# cni_dir prints where the distribution keeps the CNI plugins.
cni_dir() {
  local dir
  for dir in /usr/lib/cni /usr/libexec/cni /opt/cni/bin; do
    if [ -x "$dir/bridge" ]; then echo "$dir" && return; fi
  done
  return 1
}

# check_gpus refuses a bad GPUS now, instead of letting the simulator's pod crash on it.
check_gpus() {
  local message
  # On a fresh machine, compiling the check would hold up all else.
  [ "$GPUS" != "$default_gpus" ] || return 0
  message=$(CGO_ENABLED=0 go -C "$root" run -trimpath ./hack/cluster/checkgpus 2>&1) ||
    die "${message%$'\n'exit status 1}"
}

# require_no_cluster is for scripts that need a cluster of a special kind, and remove it afterwards.
require_no_cluster() {
  ! cluster_pid >/dev/null || die "This needs a cluster of its own, and one is running: run make cluster-down first."
}

# remove_own_cluster is the EXIT trap of those scripts. After a failure it first saves the logs.
remove_own_cluster() {
  local code=$? logs=$root/dist/cluster-logs
  if ((code != 0)) && cluster_is_up; then
    rm -rf "$logs" && mkdir -p "$root/dist" && cp -r "$state/logs" "$logs" || true
    kubectl get --all-namespaces -o yaml pods,resourceclaims,resourceslices,gpuallocationstates >"$logs/objects.yaml" || true
    kubectl events --all-namespaces --types Warning | tee "$logs/events.log" | tail -n 30 >&2 || true
    echo "The cluster's logs and objects are in $logs." >&2
    give_to_caller "$root/dist"
  fi
  [ -n "${KEEP:-}" ] || "$root/hack/cluster/down.sh"
  exit "$code"
}
