#!/usr/bin/env bash
# The networks and the proxy of proxy-sidecar.toml. Run it as root. It runs until it is stopped.
set -euo pipefail

folder=$(mktemp -d)
proxy=10.89.1.200
rules() {
  iptables "$1" INPUT -i sp-jobs -m conntrack ! --ctstate ESTABLISHED -j DROP
  iptables "$1" DOCKER-USER -i sp-jobs ! -s $proxy -j DROP
  iptables "$1" DOCKER-USER -i sp-jobs -d $proxy -p tcp --dport 3128 -j ACCEPT
}
trap 'jobs -p | xargs --no-run-if-empty kill; rules -D; docker rm -f sandproof-proxy >/dev/null
  docker network rm sandproof-jobs sandproof-world >/dev/null; rm -rf "$folder"' EXIT

chmod 755 "$folder"
# Your own hosts go beside sandproof's.
echo '^allowed\.sandproof\.test$' >"$folder/list"
printf '%s\n' 'Port 3128' 'LogLevel Critical' 'Filter "/proxy/list"' 'FilterDefaultDeny Yes' >"$folder/config"
docker network create sandproof-world >/dev/null
docker network create --internal --subnet 10.89.1.0/24 -o com.docker.network.bridge.name=sp-jobs sandproof-jobs >/dev/null
docker run -d --name sandproof-proxy --network sandproof-world --dns 198.51.100.53 -v "$folder:/proxy:ro" \
  sandproof-tinyproxy tinyproxy -d -c /proxy/config >/dev/null
docker network connect --ip $proxy sandproof-jobs sandproof-proxy
rules -I
echo ready
sleep infinity &
wait
