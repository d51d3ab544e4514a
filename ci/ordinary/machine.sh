#!/usr/bin/env bash
# Runs the checks of `checks.sh` on an ordinary machine, which QEMU emulates with no network.
#
#   ci/ordinary/machine.sh BINARY [CHECK...]
#
# With no CHECK it runs them all. ROUNDS says how often. BINARY must be for x86-64, and run on Debian 13. The first
# run builds the disk with `disk.sh`, and keeps it in $VM_DIR. It needs qemu-system-x86.
set -euo pipefail

here=$(dirname "$(realpath "$0")")
vm=${VM_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/sandproof/ordinary-machine}

die() { echo "machine.sh: $*" >&2; exit 2; }
[[ -f ${1:-} ]] || die "usage: ci/ordinary/machine.sh BINARY [CHECK...]"
command -v qemu-system-x86_64 >/dev/null || die "install qemu-system-x86"
[[ -f $vm/disk ]] || "$here/disk.sh" "$vm"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -m 755 "$work/job"
install -m 755 "$1" "$work/job/sandproof"
shift
cp -r "$here/.." "$work/job/ci"
chmod -R a+rX "$work/job"
cat >"$work/job/job" <<JOB
# With swap on, a missing swap limit shows.
mkswap -q /dev/vdc && swapon /dev/vdc
ROUNDS=${ROUNDS:-1} /opt/ci/ordinary/checks.sh ${*@Q} </dev/null | cat
echo "== status \${PIPESTATUS[0]}"
# So that the line is out before the power is off.
sleep 1
JOB
tar -cf "$work/job.tar" --owner 0 --group 0 -C "$work/job" .
truncate -s 512M "$work/swap"

# With two cores, emulation has been seen to stop in mid-run. With `norandmaps` it translates each program only once.
timeout --foreground 4h qemu-system-x86_64 -accel tcg -cpu Nehalem -smp "${CORES:-1}" -m 3G \
  -nodefaults -nic none -display none -serial stdio -no-reboot \
  -kernel "$vm/kernel" -initrd "$vm/initrd" -append 'root=/dev/vda rw console=ttyS0 panic=-1 quiet mitigations=off norandmaps' \
  -drive "file=$vm/disk,format=raw,if=virtio,snapshot=on" \
  -drive "file=$work/job.tar,format=raw,if=virtio" \
  -drive "file=$work/swap,format=raw,if=virtio" </dev/null | tee "$work/log"
grep -q '^== status 0' "$work/log"
