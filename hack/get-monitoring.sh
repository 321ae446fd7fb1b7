#!/usr/bin/env bash
# Links Prometheus' programs into a directory, for tests: those on PATH, or else the distribution's
# packages, unpacked into the cache. It needs no root and installs nothing. Give the programs
# absolute paths.
#
# usage: hack/get-monitoring.sh BIN_DIR alertmanager|prometheus|promtool...
set -euo pipefail

cache=${XDG_CACHE_HOME:-$HOME/.cache}/intel-gpu-dra/tools
bin=${1:?usage: hack/get-monitoring.sh BIN_DIR PROGRAM...}
shift

fail() {
  echo "Cannot get $name ($1): put it on PATH and try again." >&2
  exit 1
}

# The system's package lists may be empty, and only root can fill them, so these are private.
unpack() {
  local work=$out.partial
  local apt=(apt-get -qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache")
  rm -rf "$work" && mkdir -p "$work/lists/partial" "$work/cache" && cd "$work" || return
  # One broken source fails the update, yet the others may have the package.
  "${apt[@]}" update || true
  # Before Debian 13, promtool has no package of its own.
  { "${apt[@]}" download "$package" || "${apt[@]}" download "${package/promtool/prometheus}"; } &&
    dpkg -x ./*.deb root && relocate && root/run --version && mv root "$out" && rm -rf "$work"
}

# Debian's builds want their files in /usr/share, and no flag moves them. So our copy gets a relative
# path of the same length, and runs from its own directory.
relocate() {
  LC_ALL=C sed -i 's|/usr/share/prometheus/|usr//share/prometheus/|g' "root/usr/bin/$package" || return
  cat >root/run <<END && chmod +x root/run
#!/bin/sh
cd "\$(dirname "\$(realpath "\$0")")" && exec usr/bin/$package "\$@"
END
}

mkdir -p "$bin" "$cache"
for name; do
  package=${name/#alertmanager/prometheus-alertmanager}
  out=$cache/$package
  if ! program=$(command -v "$name" || command -v "$package"); then
    command -v apt-get >/dev/null || fail "there is no apt-get"
    (
      flock 9
      [ -d "$out" ] || unpack >"$out.log" 2>&1 || fail "see $out.log"
    ) 9>"$out.lock"
    program=$out/run
  fi
  [ "$program" -ef "$bin/$name" ] || ln -sf "$(realpath "$program")" "$bin/$name"
done
