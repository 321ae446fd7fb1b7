#!/usr/bin/env bash
# Runs random pods and faults on a new cluster of two nodes, and checks the invariants throughout.
# The cluster is removed at the end, unless KEEP is set.
#
# usage: [KEEP=1] hack/soak.sh [-seed N] [-pods N] [-faults N]
set -euo pipefail
# shellcheck source=hack/cluster/lib.sh
source "$(dirname "$0")/cluster/lib.sh"
cd "$root"

require_root
require_no_cluster
CGO_ENABLED=0 go build -trimpath -o bin/ ./test/soak
give_to_caller bin
trap remove_own_cluster EXIT

NODES=2 SKIP_INSTALL=1 hack/cluster/up.sh >/dev/null
# Short timers let a GPU come back soon after a fault.
GPUS=flex-170:3,arc-pro-b60:3 hack/cluster/install.sh \
  --set classes.vfio.enabled=true,classes.vfVFIO.enabled=true,controller.strandedAfter=5s \
  --set plugin.vfLinger=3s,plugin.clearAfter=5s,plugin.rescanInterval=5s,plugin.retireAfter=3s
bin/soak "$@"
