#!/usr/bin/env bash
# Links the programs of the oldest supported Kubernetes into a directory. They are conda-forge's
# builds, which micromamba installs into the cache.
#
# usage: hack/get-oldest-kubernetes.sh BIN_DIR
set -euo pipefail

version=1.34.3
cache=${XDG_CACHE_HOME:-$HOME/.cache}/intel-gpu-dra/tools
out=$cache/kubernetes-conda-$version
bin=${1:?usage: hack/get-oldest-kubernetes.sh BIN_DIR}

fail() {
  echo "Cannot get Kubernetes $version from conda-forge: $1." >&2
  exit 1
}

fetch() {
  local work=$out.partial
  rm -rf "$work"
  MAMBA_REGISTER_ENVS=false micromamba create --yes --root-prefix "$work/root" --prefix "$work/env" \
    --override-channels --channel conda-forge kubernetes-{server,node,client}="$version" &&
    mkdir "$work/bin" && mv "$work"/env/bin/kube{-apiserver,-controller-manager,-scheduler,let,ctl} "$work/bin/" &&
    mv "$work/bin" "$out" && rm -rf "$work"
}

mkdir -p "$bin" "$cache"
(
  flock 9
  [ -d "$out" ] || command -v micromamba >/dev/null || fail "micromamba is missing; install it and put it on PATH"
  [ -d "$out" ] || fetch >"$out.log" 2>&1 || fail "see $out.log"
) 9>"$out.lock"
ln -sf "$out"/* "$bin/"
