#!/usr/bin/env bash
# Runs the aarch64 release archive on Debian's arm64 kernel, in a machine that QEMU emulates with no
# network, and exits with sandproof's code.
#
#   ci/release-qemu.sh ARCHIVE [ARGUMENT...]
#
# The arguments default to a whole `prove --profile hardened`. It needs Debian, with cpio and
# qemu-system-arm. The arm64 packages are only unpacked, and their lists are not added to the machine's.
set -euo pipefail

archive=$(realpath -e -- "${1:?usage: ci/release-qemu.sh ARCHIVE [ARGUMENT...]}")
shift
(($#)) || set -- prove --runtime embedded --profile hardened --deadline 30s --jobs 2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

mkdir -p lists/partial root/{bin,dev,etc,opt,proc,root,sys,tmp,var/tmp}
apt=(-qq -o "Dir::State::lists=$work/lists" -o "Dir::Cache=$work" -o Dir::State::status=/dev/null
  -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User=root)
# A source that has no arm64 may fail. If it is one that matters, so does the download.
apt-get "${apt[@]}" update || true
kernel=$(apt-cache "${apt[@]}" show linux-image-cloud-arm64 | awk '/^Depends:/ && !seen++ { print $2 }')
apt-get "${apt[@]}" download "$kernel" busybox-static libc6 libgcc-s1
dpkg --extract linux-image-*.deb kernel
for package in busybox-static*.deb lib*.deb; do dpkg --extract "$package" root; done
if [[ ! -e root/bin/busybox ]]; then cp root/usr/bin/busybox root/bin/; fi
if [[ ! -e root/lib ]]; then ln -s usr/lib root/lib; fi
tar --extract --gzip --file "$archive" --directory root/opt --strip-components=1

echo root:x:0: >root/etc/group
printf '%s\0' "$@" >root/arguments
# A sandbox cannot pivot away from the kernel's first file system, so everything moves to a tmpfs.
cat >root/init <<'END'
#!/bin/busybox sh
if [ ! -e /moved ]; then
  /bin/busybox --install -s /bin
  files=$(ls /)
  mkdir /new && mount -t tmpfs -o mode=755 tmpfs /new && cp -a $files /new && touch /new/moved
  exec switch_root /new /init
fi
mount -t proc proc /proc && mount -t sysfs sysfs /sys && mount -t devtmpfs dev /dev
mkdir /dev/pts && mount -t devpts devpts /dev/pts
mount -t cgroup2 cgroup2 /sys/fs/cgroup && echo +cpu +memory +pids >/sys/fs/cgroup/cgroup.subtree_control
chmod 1777 /tmp /var/tmp && ip link set lo up && cd /root && uname -srm
# xargs would hide the exit code.
HOME=/root xargs -0 sh -c '/opt/bin/sandproof "$@"; echo "sandproof exited with $?"' sh </arguments 2>&1 | cat
poweroff -f
END
chmod +x root/init
(cd root && find . | cpio --quiet --create --format=newc --owner=0:0) >initrd

qemu-system-aarch64 -machine virt -cpu cortex-a72 -smp 2 -m 2G -nic none -nodefaults -display none -no-reboot \
  -serial stdio -kernel kernel/boot/vmlinuz-* -initrd initrd -append 'console=ttyAMA0 quiet loglevel=0 panic=-1' </dev/null |
  sed --unbuffered 's/\r$//' | tee log
status=$(sed -n 's/^sandproof exited with \([0-9]*\)$/\1/p' log | tail -n 1)
exit "${status:-3}"
