#!/usr/bin/env bash
# Runs a command in a cgroup (".") or a child of it, without the caller's descriptors.
#
# usage: in-cgroup.sh CGROUP_NAME CHILD COMMAND...
set -euo pipefail
cgroup_name=$1
source "$(dirname "$0")/cgroup.sh"

mapfile -t dirs < <(cgroup_dirs)
((${#dirs[@]})) || { echo "The cgroup $cgroup_name does not exist." >&2 && exit 1; }
for dir in "${dirs[@]}"; do echo $$ >"$dir/$2/cgroup.procs"; done
shift 2

for path in /proc/"$$"/fd/*; do
  fd=${path##*/}
  # Bash reads this script from 255, and closes that itself.
  if ((fd > 2 && fd != 255)); then exec {fd}>&-; fi
done
cd /
exec "$@"
