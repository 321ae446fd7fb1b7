#!/usr/bin/env bash
# Runs a command in the cluster's cgroup (".") or a child of it, without the caller's descriptors.
#
# usage: in-cgroup.sh CHILD COMMAND...
set -euo pipefail
source "$(dirname "$0")/lib.sh"
source "$root/hack/cluster/cgroup.sh"

mapfile -t dirs < <(cgroup_dirs)
((${#dirs[@]})) || die "The cgroup $cgroup_name does not exist."
for dir in "${dirs[@]}"; do echo $$ >"$dir/$1/cgroup.procs"; done
shift

for path in /proc/"$$"/fd/*; do
  fd=${path##*/}
  # Bash reads this script from 255, and closes that itself.
  if ((fd > 2 && fd != 255)); then exec {fd}>&-; fi
done
cd /
exec "$@"
