# shellcheck shell=bash
# Makes Go compile as fast as it can: in the workspace beside this file, with no inlining or debugging data, with one
# package to a core, and with no garbage collection below 1 GiB.
# Go finds a directory in the workspace by comparing paths, so neither may go through a link.
cd -P . || exit
GOWORK=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd -P)/go.work
export GOWORK CGO_ENABLED=0 GOGC=off GOMEMLIMIT=1GiB
export GOFLAGS="-trimpath -buildvcs=false -tags=grpcnotrace,no_btrfs,no_devmapper,no_zfs,no_tracing '-gcflags=all=-l -dwarf=false -c=1' '-ldflags=-s -w'"
