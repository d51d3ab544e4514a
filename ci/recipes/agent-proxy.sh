#!/usr/bin/env bash
# The proxy of agent-proxy.toml: tinyproxy, which admits one host, behind /run/agent-proxy/socket.
# Run it as root. It runs until it is stopped.
set -euo pipefail

folder=/run/agent-proxy
mkdir "$folder"
trap 'jobs -p | xargs --no-run-if-empty kill; rm -rf "$folder"' EXIT

echo '^127\.0\.0\.2$' >"$folder/allowed"
cat >"$folder/config" <<END
Listen 127.0.0.1
Port 18888
LogLevel Critical
Filter "$folder/allowed"
FilterDefaultDeny Yes
END
tinyproxy -d -c "$folder/config" &
socat "UNIX-LISTEN:$folder/socket,fork,mode=666,backlog=64" TCP:127.0.0.1:18888,retry=50,interval=0.1 &
until [[ -S $folder/socket ]]; do sleep 0.05; done
echo ready
wait
