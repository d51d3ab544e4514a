#!/usr/bin/env bash
# Builds the disk of an ordinary machine: Debian 13 with systemd, cgroup v2, Docker 28, Podman, gVisor and
# the user `tester`, who is in the group `docker`. It needs root, mmdebstrap, e2fsprogs and a Debian mirror.
#
#   ci/ordinary/disk.sh FOLDER
set -euo pipefail

vm=${1:?usage: ci/ordinary/disk.sh FOLDER}
# shellcheck disable=SC2016 # apt's own field
mirror=${DEBIAN_MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Created-By: Packages' | sed -n 1p)}
: "${mirror:?set DEBIAN_MIRROR}"
root=$(mktemp -d -p /var/tmp)
trap 'rm -rf --one-file-system "$root"' EXIT

# Debian 13 has Docker 26, so that alone comes from its successor. That one's index lasts a week, and a mirror's
# may be older. Its signature is still checked.
pins='Package: *\nPin: release n=forky\nPin-Priority: 1\n\nPackage: docker.io docker-cli\nPin: release n=forky\nPin-Priority: 900\n'
# shellcheck disable=SC2016 # a hook's own argument
mmdebstrap --quiet --variant=essential --architectures=amd64 --dpkgopt=force-unsafe-io \
  --dpkgopt='path-exclude=/usr/share/'{doc,info,locale,man}'/*' \
  --setup-hook="printf '$pins'"' >"$1/etc/apt/preferences.d/docker"' \
  --include=linux-image-cloud-amd64,initramfs-tools,systemd-sysv,dbus,dbus-user-session,libpam-systemd,mount,passwd,procps \
  --include=docker.io,docker-cli,podman,crun,uidmap,runsc,bubblewrap,python3,jq \
  trixie "$root" "deb $mirror trixie main" "deb [check-valid-until=no] $mirror forky main"

# Not 1000, which many images and lines take for granted.
chroot "$root" useradd --uid 1001 --create-home --shell /bin/bash --groups docker tester
# The job arrives as a tar on the second disk, so that this one can be kept.
cat >"$root/etc/systemd/system/job.service" <<'UNIT'
[Unit]
After=multi-user.target
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate
[Service]
ExecStart=/bin/sh -c 'tar -xf /dev/vdb -C /opt && exec bash /opt/job >/dev/ttyS0 2>&1'
[Install]
WantedBy=multi-user.target
UNIT
chroot "$root" systemctl --quiet enable job.service
chroot "$root" systemctl --quiet mask {serial-getty@ttyS0,getty@tty1,podman-auto-update,podman-restart}.service {apt-daily,apt-daily-upgrade,dpkg-db-backup}.timer
mkdir -p "$vm"
cp "$root"/boot/vmlinuz-* "$vm/kernel"
cp "$root"/boot/initrd.img-* "$vm/initrd"
mke2fs -q -F -t ext4 -d "$root" "$vm/disk.part" 6G
mv "$vm/disk.part" "$vm/disk"
