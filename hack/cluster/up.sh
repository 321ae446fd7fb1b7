#!/usr/bin/env bash
# Starts the local cluster, unless it runs, and installs the driver. See docs/local-cluster.md.
#
# usage: [GPUS=MODEL:COUNT,...] [NODES=COUNT] [NODE_KIND=crun|systemd] [OLDEST=1 | NEXT=1] [SCHEDULER_GATES=GATE=BOOL,...] [SKIP_INSTALL=1]
#   [QUICK=1] hack/cluster/up.sh
set -euo pipefail
source "$(dirname "$0")/lib.sh"
scripts=$root/hack/cluster
umask 022

[[ ${NODES:-1} == [1-9] ]] || die "NODES is \"$NODES\", and must be a number from 1 to 9."
[[ ${NODE_KIND:-} =~ ^(|crun|systemd)$ ]] || die "NODE_KIND is \"$NODE_KIND\", and must be crun, systemd or empty."
[[ ${NODE_KIND:-} != systemd || ${NODES:-1} == 1 ]] || die "A cluster can have only one node with systemd."
"$scripts/check-host.sh"
exec 9<"$scripts"
flock --nonblock 9 || die "Another up.sh is running in this checkout."
# Optimized programs are better, and cost no time once the tests have built them.
if [ -n "${OLDEST:-}${NEXT:-}" ] || "$root/hack/build-tools.sh" --built kubernetes etcd containerd helm; then unset QUICK; fi
if [ -n "${QUICK:-}" ]; then source "$root/hack/tools/quick/env.sh"; fi
[ -n "${SKIP_INSTALL:-}" ] || check_gpus

builder=''
abandon() {
  if [ -n "$builder" ] && kill -- "-$builder" 2>/dev/null; then wait "$builder" || true; fi
  "$scripts/down.sh"
}

if ! cluster_is_up; then
  "$scripts/down.sh"
  trap abandon EXIT
  "$scripts/prepare.sh"
  echo "Starting the cluster."
  # The start mostly waits, so the driver is compiled meanwhile. install.sh reports what fails here.
  if [ -n "${QUICK:-}" ]; then
    setsid "$scripts/build-driver.sh" &>/dev/null 9<&- &
    builder=$!
  fi
  "$scripts/start.sh"
  wait
  builder=''
elif [ -n "${NODES:-}" ] && ((NODES != $(node_names | wc -l))); then
  die "A cluster with another number of nodes is running: run make cluster-down first."
elif [ -n "${OLDEST:-}${NEXT:-}${SCHEDULER_GATES:-}${NODE_KIND:-}" ]; then
  require_no_cluster
fi
[ -n "${SKIP_INSTALL:-}" ] || "$scripts/install.sh"
trap - EXIT

echo "The cluster is up. To use it:"
printf "  export KUBECONFIG=%q PATH=%q:\"\$PATH\"\n" "$state/kubeconfig" "$state/bin"
