#!/usr/bin/env bash
# Builds every file of a release. The same source, settings and Go version give the same bytes.
#
# usage: [VERSION=1.2.3] [REGISTRY=HOST/PATH] [DOWNLOAD_URL=URL] [PLATFORMS=OS/ARCH,...] hack/release/dist.sh
set -euo pipefail
# shellcheck source=hack/release/lib.sh
source "$(dirname "$0")/lib.sh"

read_version
read_registry
read_platforms
url=${DOWNLOAD_URL:-https://$module/releases/download/v$version}
[[ $url =~ ^https?://[^/?#[:space:]][^?#[:space:]]*$ ]] ||
  die "DOWNLOAD_URL is \"$url\", and must be the http or https address of a directory."

# stage_kubectl_gpu OS/ARCH lays out the files of one archive.
stage_kubectl_gpu() {
  local dir=$work/kubectl-gpu/$1
  echo "Building kubectl-gpu for $1."
  build_programs "$1" "$dir" ./cmd/kubectl-gpu
  install -m 644 LICENSE "$dir/"
  if [[ $1 != windows/* ]]; then install hack/release/kubectl_complete-gpu "$dir/"; fi
}

# render [HELM_FLAG...] prints the chart for kubectl.
render() {
  cat hack/release/namespace.yaml
  bin/helm template "$name" "$out/$name-$version.tgz" --namespace "$name" --kube-version 1.36.0 "$@" |
    sed -E '/^ *(app.kubernetes.io\/managed-by: Helm|helm.sh\/resource-policy: keep)$/d'
}

mkdir -p dist
work=$(mktemp -d dist/work.XXXXXX)
trap 'rm -rf "$work"' EXIT
# Moved into place at the end, so that a failure leaves no part of a release.
out=$work/release
mkdir "$out"

build_image "$work/image" "$out/$name-$version-image.tar" --compress
package_chart "$work/chart" "$out"
render >"$out/$name-$version.yaml"
render --kube-version 1.34.2 >"$out/$name-$version-kubernetes-1.34.yaml"
render --set simulator.enabled=true >"$out/$name-$version-simulated.yaml"
for platform in "${platforms[@]}"; do stage_kubectl_gpu "$platform"; done
go run ./hack/release/pack -version "$version" -url "${url%/}" -image "$work/image" -kubectl-gpu "$work/kubectl-gpu" -output "$out"
(cd "$out" && sha256sum -- *) >"$work/SHA256SUMS"
mv "$work/SHA256SUMS" "$out/"

rm -rf "dist/$version"
mv "$out" "dist/$version"
echo "Wrote dist/$version, for the image $image:"
ls "dist/$version"
