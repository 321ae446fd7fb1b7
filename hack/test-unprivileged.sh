#!/usr/bin/env bash
# Runs "make test", or another command, on a fresh clone of HEAD, under a user ID that owns nothing else here
# and has no account. That user starts with this machine's caches, and what it changes in them is thrown away.
#
# usage: hack/test-unprivileged.sh [COMMAND...]
set -euo pipefail
cd "$(dirname "$0")/.."
source hack/cluster/inside/common.sh
PATH=$PATH:/usr/local/go/bin
uid=54321

# lend DIR NAME shows a cache at $home/NAME, as the user's own. With metacopy, a new owner copies no data.
lend() {
  local layers=$work/layers/$2
  mkdir -p "$1" "$layers"/{upper,work} "$home/$2"
  mount -n -t overlay -o "lowerdir=$1,upperdir=$layers/upper,workdir=$layers/work,metacopy=on" overlay "$home/$2"
}

if [ -z "${UNPRIVILEGED_WORK:-}" ]; then
  [ "$EUID" = 0 ] || die "You are not root already: run make test."
  work=$(mktemp -d)
  trap 'rm -rf --one-file-system "$work"' EXIT
  # Building these again would take a quarter of an hour. What the tests download, the user must get alone.
  hack/build-tools.sh "$work/links" kubernetes etcd helm
  go mod download
  UNPRIVILEGED_WORK=$work unshare --mount hack/test-unprivileged.sh "$@"
  exit
fi

work=$UNPRIVILEGED_WORK
home=$work/home
chmod 755 "$work"
git clone --quiet --no-hardlinks . "$home/checkout"
mkdir -p "$home/.cache/intel-gpu-dra/tools"
readlink "$work"/links/* | xargs -d '\n' dirname | sort -u | xargs -d '\n' cp -r -t "$home/.cache/intel-gpu-dra/tools"
lend "$(go env GOCACHE)" .cache/go-build
lend "$(go env GOMODCACHE)" go/pkg/mod
# Go only reads the modules, which are many.
find "$home" -path "$home/go/pkg/mod/*" ! -path "$home/go/pkg/mod/cache*" -prune -o -ignore_readdir_race -exec chown -h "$uid:$uid" {} +

# A target that needs root may have come first, and must not be in the way.
"$home/checkout/hack/build-tools.sh" "$home/checkout/bin" etcd

(($#)) || set -- make test
path=$(go env GOROOT)/bin:/usr/local/bin:/usr/bin:/bin
cd "$home/checkout"
# Without -count, Go would repeat the results of root's own tests from the cache.
exec setpriv --reuid "$uid" --regid "$uid" --clear-groups --no-new-privs \
  env -i HOME="$home" PATH="$path" GOFLAGS=-count=1 GOGC="${GOGC:-}" GOPROXY="$(go env GOPROXY)" "$@"
