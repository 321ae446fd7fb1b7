#!/bin/busybox sh
# shellcheck shell=dash
# The guest's first process. If it fails, the kernel panics and QEMU ends without a verdict.
set -eu
/bin/busybox --install -s /bin
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys
for module in /modules/*; do insmod "$module"; done

# The second serial port keeps the kernel's messages out of the results.
{
  echo "guest: Linux $(uname -r)"
  status=0
  /kernel.test -test.v -test.timeout 10m || status=$?
  echo "guest: exit status $status"
} >/dev/ttyS1 2>&1
# Unlike a clean shutdown, this does not wait for a device that a failed test left locked.
echo b >/proc/sysrq-trigger
