#!/usr/bin/env bash
# Runs a command on a mock host: processes, a /run and a network of its own, with no route out and an empty
# environment. All that the command leaves running ends with it. With --engine it has its own Docker engine.
# It needs root.
#
#   ci/mock/host.sh [--engine] COMMAND...
set -euo pipefail

if [[ $$ != 1 ]]; then
  state=$(mktemp -d -p /var/tmp)
  name=sandproof-mock-$$
  # shellcheck disable=SC2317 # the trap runs it
  clear_up() {
    rm -rf --one-file-system "$state"
    for group in /sys/fs/cgroup/{,*/}"$name"; do
      for _ in {1..50}; do
        if [[ ! -d $group ]] || find "$group" -depth -type d -delete 2>/dev/null; then break; fi
        sleep 0.1
      done
    done
  }
  trap clear_up EXIT
  chmod 755 "$state"
  env -i PATH="$PATH" HOME="$state/home" MOCK_HOST="$state" MOCK_GROUP="$name" \
    unshare --net --pid --ipc --mount-proc --fork --kill-child "$0" "$@"
  exit
fi

mkdir "$HOME" "$MOCK_HOST"/etc.{upper,work}
mount -t tmpfs -o mode=755 tmpfs /run
# Root's other runs keep decoys there, which a sandbox that has this host's files would come upon.
mount --mkdir -t tmpfs -o mode=755 tmpfs /var/tmp/sandproof-0/work
mount -t overlay -o "lowerdir=/etc,upperdir=$MOCK_HOST/etc.upper,workdir=$MOCK_HOST/etc.work" overlay /etc
rm -f /etc/resolv.conf /etc/hosts /etc/docker/daemon.json
echo 'nameserver 127.0.0.53' >/etc/resolv.conf
echo '127.0.0.1 localhost' >/etc/hosts
ip link set lo up
if [[ $1 == --engine ]]; then
  shift
  dockerd --data-root "$MOCK_HOST/docker" --storage-driver vfs --cgroup-parent "/$MOCK_GROUP" >"$MOCK_HOST/engine.log" 2>&1 &
  timeout 60 sh -c 'until docker version >/dev/null 2>&1; do sleep 0.2; done' || { cat "$MOCK_HOST/engine.log" >&2; exit 1; }
fi
"$@"
# Not the command itself as the first process, which would have to reap every other.
exit
