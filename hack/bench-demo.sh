#!/usr/bin/env bash
# Times "make demo" on a clone of HEAD with empty caches: first with optimized builds from source, and then as a newcomer gets it.
# It fails unless the second takes under half as long. Keep the machine quiet meanwhile.
#
# usage: [KUBERNETES_URL=URL] hack/bench-demo.sh
set -euo pipefail
# shellcheck source=hack/cluster/lib.sh
source "$(dirname "$0")/cluster/lib.sh"

"$root/hack/cluster/check-host.sh"
work=$(mktemp -d)
trap '"$work/checkout/hack/cluster/down.sh"; rm -rf "$work"' EXIT

# cold_demo QUICK SET... sets seconds, and others to the part of it that goes into those sets, which have none of our code.
cold_demo() {
  rm -rf "${work:?}"/*
  git clone --quiet "$root" "$work/checkout"
  local began=$SECONDS
  local -x XDG_CACHE_HOME=$work/cache GOCACHE=$work/build GOMODCACHE=$work/modules
  "$work/checkout/hack/build-tools.sh" "$work/links" "${@:2}"
  others=$((SECONDS - began))
  make -C "$work/checkout" demo QUICK="$1"
  seconds=$((SECONDS - began))
  "$work/checkout/hack/cluster/down.sh"
}

cold_demo '' etcd containerd helm kubernetes
optimized=$seconds
cold_demo 1 quick
echo "Optimized: ${optimized}s. Quick: ${seconds}s, or $((100 * seconds / optimized))% of that."
echo "Kubernetes, etcd, containerd and Helm alone: ${others}s, or $((100 * others / optimized))%."
((2 * seconds < optimized))
