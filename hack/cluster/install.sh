#!/usr/bin/env bash
# Builds the driver's image and kubectl gpu, and installs or upgrades the chart on the local cluster. Pods restart
# if the image changed. Arguments go to helm upgrade.
#
# usage: [GPUS=MODEL:COUNT,...] hack/cluster/install.sh [HELM_FLAG...]
set -euo pipefail
source "$(dirname "$0")/lib.sh"
cd "$root"

namespace=intel-gpu-dra
archive=dist/intel-gpu-dra.tar
patience=180
timers=plugin.usage.interval=2s
if is_guest "$state" node-1; then
  patience=$guest_patience
  # An emulated processor has no time to spare, and would take so long to read 16 VFs that it counted as a hang.
  timers='plugin.usage.interval=10s,plugin.rescanInterval=2m,plugin.vfCounts={2},controller.replicas=1'
fi

explain_failure() {
  local pod
  kubectl -n "$namespace" get pods
  kubectl -n "$namespace" events --types Warning | tail -n 10
  for pod in $(kubectl -n "$namespace" get pods -o name); do
    kubectl -n "$namespace" wait --timeout 0 --for condition=Ready "$pod" &>/dev/null ||
      kubectl -n "$namespace" logs --all-containers --prefix --ignore-errors --tail 20 "$pod" || true
  done
}

require_root
cluster_is_up || die "The cluster is not running: start it with hack/cluster/up.sh."
check_gpus

hack/cluster/build-driver.sh

digest=$(sha256sum <"$archive")
if [ "$digest" != "$(cat "$state/image.sha256" 2>/dev/null)" ]; then
  load_image "$archive"
  # Before the upgrade, which would otherwise wait for pods that the old image may keep from starting.
  kubectl -n "$namespace" get daemonsets,deployments -o name | while read -r workload; do
    kubectl -n "$namespace" rollout restart "$workload"
  done
  echo "$digest" >"$state/image.sha256"
fi

helm upgrade --install intel-gpu-dra deployments/helm/intel-gpu-dra -n "$namespace" --create-namespace \
  --wait --timeout "${patience}s" --hide-notes --set simulator.enabled=true --set plugin.vfLinger=10s \
  --set "$timers" --set plugin.overuse.after=4s --set plugin.overuse.evict=true \
  --set-string "simulator.gpus=${GPUS//,/\\,}" "$@" || {
  explain_failure >&2
  exit 1
}
