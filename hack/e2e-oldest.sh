#!/usr/bin/env bash
# Tests the chart on a new cluster of the oldest supported Kubernetes, with its default feature
# gates. The cluster is removed at the end, unless KEEP is set.
#
# usage: [KEEP=1] hack/e2e-oldest.sh [GO_TEST_FLAG...]
set -euo pipefail
# shellcheck source=hack/cluster/lib.sh
source "$(dirname "$0")/cluster/lib.sh"
cd "$root"

require_root
require_no_cluster
trap remove_own_cluster EXIT

OLDEST=1 NODES=1 GPUS=flex-170:2,arc-pro-b60:1 hack/cluster/up.sh
export CGO_ENABLED=0 KUBECONFIG=$state/kubeconfig KUBECACHEDIR=$state/cache PATH=$state/bin:$PATH
go test -trimpath -tags e2e -count=1 ./test/oldest "$@"
