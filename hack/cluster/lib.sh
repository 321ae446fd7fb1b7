# shellcheck shell=bash
# Shared by the scripts that run on the host.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
state=$root/.cluster
# Named after the checkout, so that two checkouts do not collide, and so that down.sh can find a
# cluster whose files are gone.
cgroup_name=intel-gpu-dra-$(sha256sum <<<"$root" | cut -c1-12)

export GPUS=${GPUS:-flex-170:2,arc-pro-b60:1}

# sudo drops Go's usual place from PATH, and su the sbin directories.
PATH=$PATH:/usr/local/go/bin:/usr/sbin:/sbin

die() {
  echo "$*" >&2
  exit 1
}

require_root() { [ "$EUID" = 0 ] || die "The local cluster needs root: run this again with sudo."; }

# give_to_caller PATH... makes files the property of the user who ran sudo.
give_to_caller() { chown -hR "${SUDO_UID:-0}:${SUDO_GID:-0}" "$@"; }

kubectl() { KUBECACHEDIR=$state/cache "$state/bin/kubectl" --kubeconfig "$state/kubeconfig" "$@"; }
helm() { KUBECACHEDIR=$state/cache "$state/bin/helm" --kubeconfig "$state/kubeconfig" "$@"; }

# cluster_pid prints the ID of the cluster's first process. It fails if the pid file is stale.
cluster_pid() {
  local pid
  { read -r pid <"$state/pid"; } 2>/dev/null && grep -qs "/$cgroup_name/" "/proc/$pid/cgroup" && echo "$pid"
}

cluster_is_up() { cluster_pid >/dev/null && kubectl get --raw /readyz --request-timeout 10s &>/dev/null; }

# load_image ARCHIVE makes an image available on the node.
load_image() { "$root/hack/cluster/enter.sh" ctr -n k8s.io images import --local - <"$1" >/dev/null; }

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
  message=$(CGO_ENABLED=0 go -C "$root" run -trimpath ./hack/cluster/checkgpus 2>&1) ||
    die "${message%$'\n'exit status 1}"
}
