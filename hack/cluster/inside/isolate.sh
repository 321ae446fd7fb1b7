# shellcheck shell=bash
# Arranges a new mount namespace so that the cluster writes nothing to the host but its state.

# isolate STATE_DIR leaves the state at /run/cluster, wherever the checkout is.
isolate() {
  mount -n --make-rprivate /
  mount -n -t proc proc /proc
  replace_run "$1"
  release_host_fuse_mounts
  remount_cgroups
}

# The new /run is assembled to one side, because the checkout may lie under the old one.
replace_run() {
  mkdir -p "$1/run"
  mount -n -t tmpfs -o mode=755 tmpfs "$1/run"
  mkdir "$1/run/cluster"
  mount -n --bind "$1" "$1/run/cluster"
  mount -n --move "$1/run" /run
}

# Copies of the host's FUSE mounts would keep their servers waiting after the host unmounts them.
release_host_fuse_mounts() {
  local target
  findmnt -rn -o TARGET,FSTYPE | awk '$2 ~ /^fuse(\.|$)/ && $1 != "/" && $1 != "/run/cluster" { print $1 }' |
    while read -r target; do umount -n --lazy --no-canonicalize "$(printf %b "$target")" || true; done
}

# A fresh mount shows the root of the cgroup namespace, which is the cluster's or the node's.
remount_cgroups() {
  local mounts target type options controller
  mounts=$(findmnt -Rrn -o TARGET,FSTYPE,FS-OPTIONS /sys/fs/cgroup | awk '$2 ~ /^cgroup/ { sub(/,release_agent=[^,]*/, ""); print }')
  while read -r target type options; do
    umount -n --lazy "$target"
    mount -n -t "$type" -o "$options" "$type" "$target"
  done <<<"$mounts"

  if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
    for controller in $(</sys/fs/cgroup/cgroup.controllers); do
      echo "+$controller" >/sys/fs/cgroup/cgroup.subtree_control
    done
  fi
}

# The kubelet sets these, and no namespace confines them, so it is given copies to write to. It also
# gets a boot ID of the node's own.
shield_sysctls() {
  local name
  for name in vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops,keys/root_maxkeys,keys/root_maxbytes}; do
    mkdir -p "/run/sysctl/${name%/*}"
    cat "/proc/sys/$name" >"/run/sysctl/$name"
    mount -n --bind "/run/sysctl/$name" "/proc/sys/$name"
  done
  cat /proc/sys/kernel/random/uuid >/run/sysctl/boot_id
  mount -n --bind /run/sysctl/boot_id /proc/sys/kernel/random/boot_id
}
