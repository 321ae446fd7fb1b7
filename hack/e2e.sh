#!/usr/bin/env bash
# Runs the demo and the end-to-end tests on the local cluster. A cluster that it had to start is
# removed at the end; one that was running stays, and must have no GPU in use.
#
# usage: hack/e2e.sh [GO_TEST_FLAG...]
set -euo pipefail
# shellcheck source=hack/cluster/lib.sh
source "$(dirname "$0")/cluster/lib.sh"
cd "$root"

print_logs() {
  local log
  if cluster_is_up; then
    kubectl get pods --all-namespaces
    kubectl events --all-namespaces --types Warning | tail -n 20
    kubectl -n intel-gpu-dra logs -l app.kubernetes.io/name=intel-gpu-dra --prefix --ignore-errors --tail 40
    kubectl -n intel-gpu-dra exec daemonset/intel-gpu-dra-simulator -- gpu-sim status
  fi
  for log in "$state"/logs/{exits,kube-scheduler.log,node-1/kubelet.log}; do
    if [ -s "$log" ]; then tail -v -n 20 "$log"; fi
  done
}

finish() {
  local code=$?
  if ((code != 0)); then print_logs >&2 || true; fi
  if [ -z "$was_up" ]; then hack/cluster/down.sh; fi
  exit "$code"
}

require_root
was_up=
if cluster_is_up; then was_up=yes; fi
trap finish EXIT

hack/demo.sh
kubectl delete namespace gpu-demo

export CGO_ENABLED=0 KUBECONFIG=$state/kubeconfig KUBECACHEDIR=$state/cache PATH=$state/bin:$PATH
go_test=(go test -trimpath -tags e2e -count=1)
# Suites share the cluster, so they take turns. Within one, the free GPUs limit what runs at once.
"${go_test[@]}" -p 1 -parallel 32 -timeout 40m ./test/e2e/... "$@"
unshare --mount "${go_test[@]}" ./internal/sim/... "$@"
