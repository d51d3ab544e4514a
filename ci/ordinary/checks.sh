#!/usr/bin/env bash
# What `machine.sh` runs inside its machine, as root. Each check is a function here, or a recipe's name.
set -euo pipefail

export PATH=/opt:$PATH HOME=/root DEADLINE=60s
# Emulation makes everything some twenty times slower.
slow=(--deadline "$DEADLINE")

# as_user FUNCTION [ARGUMENT...]: in a real login session.
as_user() { runuser --login tester --command "${0@Q} --here ${*@Q}"; }

# The proofs whose way differs most from root's on cgroup v1.
limits() {
  sandproof prove "${slow[@]}" --profile hardened --only memory-capped --only limits-private -- systemd-run --user --scope --quiet \
    -p TasksMax=64 -p MemoryMax=64M -p MemorySwapMax=0 -p CPUQuota=100% \
    bwrap --unshare-all --die-with-parent --ro-bind '{rootfs}' / --proc /proc '{guest}'
}

# finds WANTED UNWANTED FLAG...: what a plain Docker line is found to have.
finds() {
  local found
  found=$(sandproof prove "${slow[@]}" "${@:3}" --json --sandbox-cmd "docker run --rm -i --network ${NETWORK:-bridge} --user 1000 -v {workdir}:/work -w /work {image}" |
    jq -c '[.proofs[].findings[]?.id] | unique') || true
  echo "$found"
  [[ $found == *"$1"* && $found != *"$2"* ]]
}

# Another uid cannot write in a real project.
short() { limits && finds workspace-usable/refused unseen --profile agent --only workspace-usable; }

# The engine's own sockets in a new network are no listeners.
bridge() {
  docker network inspect six &>/dev/null || docker network create --ipv6 six
  for NETWORK in bridge six; do finds network-denied/interface listener --only network-denied; done
}

# Only root reads another user's namespaces in /proc, and still nothing is left in doubt.
other_user() {
  sed 's/--user {user}/--user 1000/' /opt/ci/recipes/docker-agent.toml >other.toml
  sandproof prove "${slow[@]}" --config other.toml --json >other.json || true
  jq --exit-status '[.proofs[] | select(.outcome | IN("broken", "inconclusive")) | [.id, .doubts // []] | debug]
    == [["workspace-usable", []]]' other.json
}

# With little memory, systemd's default for tasks is as low as a limit that someone might choose.
default_tasks() {
  cd "$(mktemp -d)"
  (($(systemctl show --value -p DefaultTasksMax) < 4096))
  sandproof init "${slow[@]}" -- docker run --rm -i --memory 64m '{image}' >/dev/null || (($? == 1))
  [[ $(grep -E '^(memory|pids) ' sandproof.toml) == 'memory = "64MiB"' ]]
}

# follow_cures LINE PROOF...: each proof is broken, and holds with what its cures add in the place of `+`.
follow_cures() {
  local proofs=("${@:2}") cures added stop
  local prove=(sandproof prove --deadline 20s "${proofs[@]/#/--only=}")
  "${prove[@]}" --json --sandbox-cmd "${1/+/}" >plain.json || true
  jq --exit-status "[.proofs[] | select(.outcome | IN(\"broken\", \"inconclusive\")) | [.id, .outcome] | debug | .[1]]
    == [range(${#proofs[@]}) | \"broken\"]" plain.json
  cures=$(jq --raw-output '.proofs[].findings[]?.cure' plain.json)
  added=$(grep -oP 'Add \x60\K[^\x60]*' <<<"$cures" | sort -u | paste -sd ' ')
  stop=$(grep -m 1 -oP "stop-cmd '\K[^']*" <<<"$cures")
  "${prove[@]}" --sandbox-cmd "${1/+/$added}" --stop-cmd "$stop"
}

# unit_cures OPTION PROOF...
unit_cures() {
  follow_cures "systemd-run $1 --quiet --pipe --wait --collect + {host_guest}" \
    fork-bomb memory-capped cpu-capped limits-private deadline-kill network-denied no-new-privileges "${@:2}"
}

built_in() { sandproof prove "${slow[@]}" --profile hardened; }

# The README's way from a plain line to a green gate.
gate() {
  local line
  cd "$(mktemp -d)"
  /opt/ci/python-image.sh
  sandproof prove "${slow[@]}" --fix -- docker run --rm -it sandproof-python python app.py >fixed || (($? == 1))
  line=$(grep -oP '^\s*\Kdocker run .*--read-only.*' fixed | tail -1)
  eval "sandproof init ${slow[*]} -- $line"
  sandproof prove --config sandproof.toml --policy gate.toml | tail -3
}

recipe() { /opt/ci/recipes/check.sh /opt/sandproof "$1"; }

if [[ ${1:-} == --here ]]; then
  HOME=~tester "${@:2}"
  exit
fi

echo "Linux $(uname -r), $(systemctl --version | head -1), Docker $(docker version --format '{{.Server.Version}}'), $(podman --version)"
(($#)) || set -- short bridge other-user default-tasks built-in built-in-root built-in-service gate docker podman \
  docker-agent bubblewrap bubblewrap-scope systemd-run cures-root cures-user
cd
for round in $(seq "${ROUNDS:-1}"); do
  for check; do
    echo "== $check, round $round ($SECONDS s)"
    case $check in
      short | bridge | gate) as_user "$check" ;;
      built-in | other-user | default-tasks) as_user "${check/-/_}" ;;
      # With that option systemd lets the unit write its memory.pressure, which is no way to raise a limit.
      cures-root) unit_cures '-p ProtectControlGroups=yes' non-root no-capabilities namespaces-private ;;
      cures-user) as_user unit_cures --user ;;
      built-in-root) built_in ;;
      built-in-service) systemd-run --quiet --wait --pipe --uid=tester --working-directory=/home/tester -p Delegate=yes "$0" --here built_in ;;
      systemd-run) recipe "$check" ;;
      *) as_user recipe "$check" ;;
    esac
    if find /sys/fs/cgroup -type d -name 'sandproof-*-*' ! -name '*.scope' | grep .; then
      echo "those cgroups were left" && exit 1
    fi
  done
done
