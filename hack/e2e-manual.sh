#!/usr/bin/env bash
# Runs the commands of the README, the tutorial and the tasks, each page on a new local cluster.
#
# usage: hack/e2e-manual.sh [GO_TEST_FLAG...]
set -euo pipefail
# shellcheck source=hack/cluster/lib.sh
source "$(dirname "$0")/cluster/lib.sh"
cd "$root"

require_root
require_no_cluster
hack/cluster/check-host.sh
# With these built, no page makes a quick build or downloads a program.
hack/build-tools.sh "$PWD/bin" kubernetes etcd containerd helm
mkdir -p dist
trap 'hack/cluster/down.sh; give_to_caller dist' EXIT

CGO_ENABLED=0 go test -trimpath -tags e2e -count=1 -v -timeout 40m -run '^TestCommands$' ./test/manual "$@"
