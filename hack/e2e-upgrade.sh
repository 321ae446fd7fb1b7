#!/usr/bin/env bash
# Installs each released commit on a new cluster, and runs test/upgrade, which upgrades it to the working tree.
# The cluster is removed at the end, unless KEEP is set.
#
# usage: [KEEP=1] hack/e2e-upgrade.sh [GO_TEST_FLAG...]
set -euo pipefail
# shellcheck source=hack/cluster/lib.sh
source "$(dirname "$0")/cluster/lib.sh"
cd "$root"

releases=test/upgrade/releases.txt
# Not the working tree's version, so that each image has a tag of its own.
released_version=0.0.0-released

# Under sudo the checkout is another user's.
git() { command git -c safe.directory="$root" "$@"; }
has_commit() { git cat-file -e "$1^{commit}" 2>/dev/null; }

require_commit() {
  has_commit "$1" && return
  echo "Fetching the released commit $1 from origin."
  GIT_TERMINAL_PROMPT=0 git fetch --quiet --no-tags --no-write-fetch-head origin "$1" || true
  has_commit "$1" || die "The released commit $1 of $releases is not in this checkout's history, and origin did not give it.
Run this in a full clone, or run git fetch --unshallow first."
  give_to_caller "$(git rev-parse --git-common-dir)/objects"
}

# install_release COMMIT builds that commit's image with its own script, and installs its chart.
install_release() {
  local source=$state/release
  mkdir "$source"
  git archive "$1" | tar -x -C "$source"
  VERSION=$released_version "$source/hack/build-image.sh"
  load_image "$source/dist/intel-gpu-dra.tar"
  # A scan would save the checkpoint, and so turn an expected claim that runs into a prepared one.
  helm install intel-gpu-dra "$source/deployments/helm/intel-gpu-dra" -n intel-gpu-dra --create-namespace \
    --wait --timeout 3m --hide-notes --set "image.tag=$released_version,plugin.rescanInterval=1h" \
    --set classes.vfio.enabled=true,classes.vfVFIO.enabled=true \
    --set simulator.enabled=true --set-string 'simulator.gpus=flex-170:10\,arc-pro-b60:1'
}

require_root
require_no_cluster
mapfile -t commits < <(grep -v '^#\|^$' "$releases")
((${#commits[@]})) || die "$releases names no commit."
for commit in "${commits[@]}"; do require_commit "$commit"; done
trap remove_own_cluster EXIT

VERSION='' hack/build-image.sh
give_to_caller dist
export CGO_ENABLED=0 KUBECONFIG=$state/kubeconfig KUBECACHEDIR=$state/cache PATH=$state/bin:$PATH
for commit in "${commits[@]}"; do
  echo "Upgrading from $commit."
  hack/cluster/down.sh
  NODES=1 SKIP_INSTALL=1 hack/cluster/up.sh >/dev/null
  load_image dist/intel-gpu-dra.tar
  install_release "$commit"
  go test -trimpath -tags e2e -count=1 -timeout 20m -v ./test/upgrade "$@"
done
