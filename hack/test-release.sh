#!/usr/bin/env bash
# Tests a release on local clusters of its own. The tests named TestFull... take longer, and some
# of them clone the last commit, so they do not see other changes.
#
# usage: hack/test-release.sh [GO_TEST_FLAG...]
set -euo pipefail
# shellcheck source=hack/cluster/lib.sh
source "$(dirname "$0")/cluster/lib.sh"
cd "$root"

require_root
require_no_cluster
hack/cluster/check-host.sh
mkdir -p dist
# A test that times out or is interrupted does not clean up.
trap 'hack/cluster/down.sh; give_to_caller dist' EXIT

CGO_ENABLED=0 go test -trimpath -tags e2e -count=1 -v -timeout 90m ./test/release "$@"
