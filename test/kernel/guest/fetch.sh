#!/usr/bin/env bash
# Prints a directory with Debian's newest kernel, the modules that the guest loads, and the same
# kernel's DRM headers. The packages are unpacked into the cache, never installed.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
cache=${XDG_CACHE_HOME:-$HOME/.cache}/intel-gpu-dra/kernel
modules=(nvme vfio-pci vfio_iommu_type1 pci-stub)

# The names of the real packages change with each ABI; those of the meta-packages do not.
newest_release() {
  apt-cache pkgnames linux-image- | grep -Ex 'linux-image(-[0-9]+\.[0-9]+)?-amd64' | xargs -r apt-cache depends |
    sed -n 's/^ *Depends: linux-image-\([0-9].*\)/\1/p' | sort -V | tail -n 1
}

# A change to this script may change what is kept.
directory_of() { echo "$cache/$1-$(sha256sum <"$0" | cut -c1-12)"; }

unpack() {
  local release=$1 out=$2 work=$cache/partial module count=100
  echo "Downloading Linux $release, once."
  rm -rf "$work"
  mkdir -p "$work/out/modules" "$work/out/include"
  (cd "$work" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" "linux-image-$release" "linux-headers-${release%-amd64}-common")
  dpkg-deb --fsys-tarfile "$work"/linux-headers-*.deb | tar -x -C "$work" --wildcards '*/include/uapi/drm'
  mv "$work"/usr/src/*/include/uapi/drm "$work/out/include/"
  dpkg-deb --extract "$work"/linux-image-*.deb "$work"
  mv "$work/boot/vmlinuz-$release" "$work/out/vmlinuz"
  [ -d "$work/lib" ] || ln -s usr/lib "$work/lib"
  depmod --basedir "$work" "$release"
  # Numbered, so that the guest loads each after those that it needs.
  modprobe --dirname "$work" --set-version "$release" --config /dev/null --show-depends --all "${modules[@]}" |
    awk '$1 == "insmod" && !seen[$2]++ { print $2 }' |
    while read -r module; do
      count=$((count + 1))
      xz --decompress --force --stdout "$module" >"$work/out/modules/$count-$(basename "$module" .xz)"
    done
  mv "$work/out" "$out"
  rm -rf "$work"
}

mkdir -p "$cache"
exec 9>"$cache/lock"
flock 9
release=$(newest_release || true)
if [ ! -d "$(directory_of "$release")" ]; then
  # Old lists name packages that the mirrors have dropped.
  if [ "$EUID" = 0 ]; then apt-get update -qq >&2; fi
  release=$(newest_release || true)
  [ -n "$release" ] || { echo "apt knows no linux-image-amd64: this needs Debian 12 or later, and apt-get update." >&2; exit 1; }
  [ -d "$(directory_of "$release")" ] || unpack "$release" "$(directory_of "$release")" >&2
fi
directory_of "$release"
