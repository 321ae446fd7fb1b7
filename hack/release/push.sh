#!/usr/bin/env bash
# Builds the image and the chart, the same bytes as dist.sh does, and pushes them to a registry.
#
# usage: REGISTRY=HOST/PATH [VERSION=1.2.3] [PLATFORMS=OS/ARCH,...] [PLAIN_HTTP=1] hack/release/push.sh
set -euo pipefail
# shellcheck source=hack/release/lib.sh
source "$(dirname "$0")/lib.sh"

[ -n "${REGISTRY:-}" ] || die "Say where to push, as in: make push REGISTRY=registry.example.com/team"
read_version
read_registry
read_platforms
[[ ${PLAIN_HTTP:-1} == 1 ]] || die "PLAIN_HTTP is \"$PLAIN_HTTP\", and must be 1 or unset."
# The chart has the image's name and tag, so it needs a path of its own.
charts=oci://$registry/charts

# Helm reads Docker's credentials as crane does, but must be shown Podman's.
helm_flags=(${PLAIN_HTTP:+--plain-http})
podman=${REGISTRY_AUTH_FILE:-${XDG_RUNTIME_DIR:-}/containers/auth.json}
if [ -f "$podman" ]; then helm_flags+=(--registry-config "$podman"); fi

mkdir -p dist
work=$(mktemp -d dist/work.XXXXXX)
trap 'rm -rf "$work"' EXIT

hack/build-tools.sh "$PWD/bin" crane
build_image "$work/image" "$work/image.tar" --compress
package_chart "$work/chart" "$work"
mkdir "$work/layout"
tar -xf "$work/image.tar" -C "$work/layout"

# The image goes first, so that no chart ever names one that is missing.
bin/crane push ${PLAIN_HTTP:+--insecure} "$work/layout" "$image" ||
  die "The image was not pushed. If the registry wants credentials, run docker login or: bin/crane auth login ${registry%%/*}"
bin/helm push "${helm_flags[@]}" "$work/$name-$version.tgz" "$charts" ||
  die "The image was pushed, but not the chart. If the registry has no TLS, set PLAIN_HTTP=1."

echo "Pushed $image and its chart. To install them:"
echo "  helm install $name $charts/$name --version $version -n $name --create-namespace${PLAIN_HTTP:+ --plain-http}"
