#!/usr/bin/env bash
# Runs a command of the host, or ctr, in a node's namespaces, starting in its root directory.
#
# usage: hack/cluster/enter.sh [--node NODE] COMMAND...
set -euo pipefail
source "$(dirname "$0")/lib.sh"

node='node-1'
if [ "${1:-}" = --node ]; then node=${2:-} && shift $(($# > 1 ? 2 : 1)); fi
(($#)) || die "usage: $0 [--node NODE] COMMAND..."
require_root
proc=$(proc_of "$node")
export PATH=/run/cluster/bin:$PATH CONTAINERD_SUPPRESS_DEPRECATION_WARNINGS=true
enter "$proc" "$@"
