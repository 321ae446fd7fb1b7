#!/usr/bin/env bash
# Builds the driver's image, localhost/intel-gpu-dra:$VERSION, as the OCI archive
# dist/intel-gpu-dra.tar. VERSION defaults to the chart's appVersion. Needs no container engine.
set -euo pipefail
cd "$(dirname "$0")/.."

command -v go >/dev/null || { echo "Go is missing: install Go 1.26 or later and put it on PATH." >&2; exit 1; }
version=${VERSION:-$(sed -n 's/^appVersion: *"\?\([^" ]*\).*/\1/p' deployments/helm/intel-gpu-dra/Chart.yaml)}
export CGO_ENABLED=0

echo "Building localhost/intel-gpu-dra:$version; the first time takes a few minutes."
# Kept between runs, so that Go does not link an unchanged program again.
rootfs=dist/rootfs
go build -trimpath -buildvcs=false -o "$rootfs/usr/local/bin/" \
  -ldflags "-s -w -X github.com/intelgpudra/intel-gpu-dra/internal/version.Version=$version" \
  ./cmd/{controller,kubelet-plugin,cdi-hook,gpu-sim}
cp LICENSE "$rootfs/"
go run -trimpath ./hack/image -name "localhost/intel-gpu-dra:$version" -user 65532:65532 \
  -root "$rootfs" -output dist/intel-gpu-dra.tar
echo "Wrote dist/intel-gpu-dra.tar."
