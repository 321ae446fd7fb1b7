#!/usr/bin/env bash
# Installs the packages that the local cluster needs, or says in one line what is missing.
set -euo pipefail
source "$(dirname "$0")/lib.sh"

missing_packages() {
  local pair busybox
  for pair in runc:runc ip:iproute2 unshare:util-linux nsenter:util-linux findmnt:util-linux mount:mount; do
    command -v "${pair%:*}" >/dev/null || echo "${pair#*:}"
  done
  cni_dir >/dev/null || echo containernetworking-plugins
  # ldd fails on a static program, the only kind that can run alone in an image.
  if ! busybox=$(command -v busybox) || ldd "$busybox" &>/dev/null; then echo busybox-static; fi
}

[ "$(uname -s)" = Linux ] || die "The local cluster needs Linux."
require_root
command -v go >/dev/null || die "Go is missing: install Go 1.26 or later, or keep it on PATH with: sudo env \"PATH=\$PATH\" ..."
[ -n "${SKIP_INSTALL:-}" ] || [ -c /dev/fuse ] || die "/dev/fuse is missing, and the GPU simulator needs it: try modprobe fuse."

mapfile -t packages < <(missing_packages | sort -u)
if ((${#packages[@]})); then
  command -v apt-get >/dev/null || die "There is no apt-get, so install the equivalent of these Debian packages: ${packages[*]}"
  echo "Installing ${packages[*]}."
  { apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${packages[@]}"; } >/dev/null ||
    die "apt-get could not install ${packages[*]}."
fi

unshare --net --mount --pid --cgroup --fork true 2>/dev/null ||
  die "Root may not create namespaces here: in a container, run it privileged."
