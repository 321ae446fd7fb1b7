#!/usr/bin/env bash
# Runs a command of the host, or ctr, in the node's namespaces, starting in its root directory.
#
# usage: hack/cluster/enter.sh COMMAND...
set -euo pipefail
source "$(dirname "$0")/lib.sh"

(($#)) || die "usage: $0 COMMAND..."
require_root
pid=$(cluster_pid) || die "The cluster is not running: start it with hack/cluster/up.sh."
export PATH=/run/cluster/bin:$PATH CONTAINERD_SUPPRESS_DEPRECATION_WARNINGS=true
exec nsenter --target "$pid" --mount --net --pid --uts --ipc -- "$@"
