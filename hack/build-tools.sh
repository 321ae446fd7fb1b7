#!/usr/bin/env bash
# Builds the programs that hack/tools/<set>/go.mod pins, for each set named, and links them into
# a directory. Builds are cached outside the checkout, keyed by the set's files.
#
# The set "quick" has all programs of the local cluster, and is made in as little time as can be. With --built, the script
# only says by its exit code whether the sets are in the cache.
#
# usage: hack/build-tools.sh (BIN_DIR | --built) SET...
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/intel-gpu-dra/tools
bin=$1
shift

command -v go >/dev/null || { echo "Go is missing: install Go 1.26 or later and put it on PATH." >&2; exit 1; }

version_of() { go list -m -f '{{.Version}}' "$1"; }

kubernetes_stamp() {
  local version package
  version=$(version_of k8s.io/kubernetes)
  for package in k8s.io/component-base/version k8s.io/client-go/pkg/version; do
    printf ' -X %s' "$package.gitVersion=$version" "$package.gitMajor=1" "$package.gitMinor=$(cut -d. -f2 <<<"$version")"
  done
}

helm_stamp() { printf ' -X %s' "helm.sh/helm/v4/internal/version.version=$(version_of helm.sh/helm/v4)"; }

build() {
  local set=$1 out=$2 ldflags='-s -w' tags=(-tags no_btrfs) packages=(tool) hint=''
  rm -rf "$out.partial"
  mkdir "$out.partial"
  case $set in
    kubernetes*)
      # A new Kubernetes may need a newer Go than the driver does.
      export GOTOOLCHAIN=auto
      hint='; it takes about 10 minutes on two cores'
      ldflags+=$(kubernetes_stamp)
      ;;
    helm) ldflags+=$(helm_stamp) ;;
    quick)
      source ./env.sh
      tags=() hint='; it takes a few minutes on two cores'
      ldflags+=$(kubernetes_stamp)$(helm_stamp)
      # All programs need this, so it can be compiled while the rest is downloaded.
      go build net/http 2>/dev/null &
      "$root/hack/get-kubernetes.sh" "$out.partial" "$(version_of k8s.io/kubernetes)" "$(go env GOHOSTARCH)"
      if [ -e "$out.partial/kubelet" ]; then mapfile -t packages < <(go list tool | grep -v ^k8s.io/kubernetes/); fi
      # Go downloads as many modules at once as it has cores. The build reports what fails here.
      GOMAXPROCS=16 go list -deps "${packages[@]}" "$root"/cmd/... &>/dev/null || true
      wait
      ;;
  esac
  set=${set/quick/the programs of the cluster}
  echo "Building $set, once$hint." >&2
  # The compiler otherwise spends a good part of its time collecting garbage.
  GOGC=${GOGC:-400} CGO_ENABLED=0 go build -v -trimpath "${tags[@]}" -ldflags "$ldflags" -o "$out.partial/" "${packages[@]}" 2>&1 |
    awk -v set="$set" '/^go: downloading/ { next }
      /[ :]/ { print; next }
      ++n % 200 == 0 { print "  " set ": " n " packages compiled"; fflush() }' >&2
  # Go names a program after its import path, which for etcd ends in server/v3.
  if [ -e "$out.partial/server" ]; then mv "$out.partial/server" "$out.partial/etcd"; fi
  mv "$out.partial" "$out"
}

for set in "$@"; do
  module=$root/hack/tools/$set
  files=("$module"/*)
  if [ "$set" = quick ]; then files+=("$module"/../{containerd,etcd,helm,kubernetes}/go.mod); fi
  out=$cache/$set-$(cat "${files[@]}" | sha256sum | cut -c1-12)
  if [ "$bin" = --built ]; then
    [ -d "$out" ] || exit 1
    continue
  fi
  mkdir -p "$bin" "$cache"
  # After a target that needs root, the checkout's owner must still be able to replace these links.
  if [ "$EUID" = 0 ] && [ "$bin" -ef "$root/bin" ]; then chown -h --reference "$root" "$root/bin"; fi
  (
    flock 9
    cd "$module"
    [ -d "$out" ] || build "$set" "$out"
  ) 9>"$cache/$set.lock"
  ln -sf "$out"/* "$bin/"
done
