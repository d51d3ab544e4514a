#!/usr/bin/env bash
# The network and the proxy of squid.toml. Run it as root. It runs until it is stopped.
set -euo pipefail

folder=$(mktemp -d)
gateway=10.89.2.1
rules() {
  iptables "$1" INPUT -i sp-squid -j DROP
  iptables "$1" INPUT -i sp-squid -d $gateway -p tcp --dport 3128 -j ACCEPT
  iptables "$1" DOCKER-USER -i sp-squid -j DROP
}
trap 'jobs -p | xargs --no-run-if-empty kill; rules -D; docker network rm sandproof-squid >/dev/null; rm -rf "$folder"' EXIT

docker network create --internal --subnet 10.89.2.0/24 -o com.docker.network.bridge.name=sp-squid sandproof-squid >/dev/null
rules -I
cat >"$folder/squid.conf" <<END
http_port $gateway:3128
acl listed dstdomain -n allowed.sandproof.test
acl private dst 127.0.0.0/8 10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 169.254.0.0/16
http_access deny !listed
http_access deny private
http_access allow all

# For the proof: the outside's resolver, which must hear each run's lookup.
dns_nameservers 198.51.100.53
positive_dns_ttl 1 second
negative_dns_ttl 1 second

cache deny all
access_log none
cache_log /dev/null
pid_filename none
pinger_enable off
max_filedescriptors 1024
shutdown_lifetime 0 seconds
END
squid -N -n "sandproof$$" -f "$folder/squid.conf" 2>/dev/null &
timeout 60 bash -c "until (exec 3<>/dev/tcp/$gateway/3128) 2>/dev/null; do sleep 0.1; done"
echo ready
wait
