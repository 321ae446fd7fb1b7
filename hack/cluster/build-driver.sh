#!/usr/bin/env bash
# Builds the driver's image, and puts kubectl gpu beside the cluster's programs.
set -euo pipefail
source "$(dirname "$0")/lib.sh"
cd "$root"
mkdir -p dist
trap 'give_to_caller dist' EXIT

# One run of Go keeps more cores busy than the two below.
if [ -n "${QUICK:-}" ]; then go list -export ./cmd/... >/dev/null; fi

# The chart asks for the image by its appVersion, so no other VERSION would be used.
VERSION='' hack/build-image.sh

CGO_ENABLED=0 go build -trimpath -buildvcs=false -o "$state/bin/" ./cmd/kubectl-gpu
ln -sf kubectl-gpu "$state/bin/kubectl_complete-gpu"
