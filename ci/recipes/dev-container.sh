#!/usr/bin/env bash
# The container of dev-container.toml: a project folder, and a root shell that keeps it open. It runs until it is stopped.
set -euo pipefail

project=$(mktemp -d)
trap 'jobs -p | xargs --no-run-if-empty kill; docker rm -f sandproof-dev-container >/dev/null; rm -rf "$project"' EXIT
chmod 755 "$project"
run_args=(--network none --cap-drop ALL --security-opt no-new-privileges --pids-limit 64 --memory 256m --memory-swap 256m --cpus 1)
docker run -d --name sandproof-dev-container "${run_args[@]}" --mount "type=bind,source=$project,target=/workspaces/project" \
  sandproof-box sh -c 'while sleep 1 & wait $!; do :; done' >/dev/null
echo ready
sleep infinity &
wait
