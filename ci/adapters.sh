#!/usr/bin/env bash
# Checks the recipes inspect-ai, openai-agents and swe-rex against their real libraries. Run it as root.
#
#   DOCKERD=/path/to/dockerd ci/adapters.sh SANDPROOF_BINARY [RECIPE...]
#
# It starts an engine of its own, of version 24 or later, in a network namespace with no way out.
# It needs Compose 2.22 or later as `docker-compose`. LIBRARIES keeps the installed libraries in that folder.
set -euo pipefail
here=$(dirname "$(realpath "${BASH_SOURCE[0]}")")

if [[ ${1:-} != --inside ]]; then
  work=$(mktemp -d -p /var/tmp)
  trap 'rm -rf "$work"' EXIT
  export LIBRARIES=${LIBRARIES:-$work/libraries}
  if [[ ! -d $LIBRARIES ]]; then
    /usr/bin/python3 -m venv "$LIBRARIES/client"
    "$LIBRARIES/client/bin/pip" install --quiet inspect_ai==0.3.299 'openai-agents[docker]==0.30.0' swe-rex==1.4.0 aiohttp
    /usr/bin/python3 -m venv --without-pip "$LIBRARIES/server"
    "$LIBRARIES/client/bin/pip" --python "$LIBRARIES/server/bin/python" install --quiet swe-rex==1.4.0
  fi
  unshare --net --mount "$0" --inside "$work" "$@"
  exit
fi

work=$2 sandproof=$3
shift 3
ip link set lo up
export PATH=$LIBRARIES/client/bin:$PATH DOCKER_HOST=unix://$work/socket DOCKER_CONFIG=$work/client
mkdir -p "$DOCKER_CONFIG/cli-plugins"
ln -s "$(command -v docker-compose)" "$DOCKER_CONFIG/cli-plugins/"
echo '{}' >"$work/daemon.json"
# So that it finds no containerd but its own.
[[ ! -d /run/containerd ]] || mount -t tmpfs none /run/containerd
"${DOCKERD:-dockerd}" --config-file "$work/daemon.json" --host "$DOCKER_HOST" --data-root "$work/data" --exec-root "$work/exec" \
  --pidfile "$work/pid" --iptables=false --ip6tables=false >"$work/log" 2>&1 &
engine=$!
trap 'kill "$engine"; wait "$engine"' EXIT
timeout 60 sh -c 'until docker version >/dev/null 2>&1; do sleep 0.5; done' || { cat "$work/log"; exit 1; }

library=$(/usr/bin/python3 -c 'import os; print(os.path.dirname(os.__file__))')
"$here/box-image.sh" sandproof-swe-rex-base /usr/bin/python3 "$library" "$LIBRARIES/server"
container=$(docker create sandproof-swe-rex-base true)
docker commit --change "ENV PATH=$LIBRARIES/server/bin:/bin:/usr/bin" "$container" sandproof-swe-rex >/dev/null
[[ $# -gt 0 ]] || set -- inspect-ai openai-agents swe-rex
"$here/recipes/check.sh" "$sandproof" "$@"
