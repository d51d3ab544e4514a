#!/usr/bin/env bash
# Networks for the sandboxes of a mock host.
#
#   net.sh bridge                 the bridge `boxes` at 10.66.0.1, with NAT and no firewall
#   net.sh plug [RULES] -- CMD    runs CMD in a new network on that bridge, cut off from its others, after the script RULES
#   net.sh far NAME N             another machine, `ip netns exec NAME`, at 192.0.2.(4N+2) behind this host's 192.0.2.(4N+1)
#   net.sh await ADDRESS PORT     waits until something listens there
set -euo pipefail
: "${MOCK_HOST:?run it under ci/mock/host.sh}"

verb=$1
shift
case $verb in
  bridge)
    echo 1 >/proc/sys/net/ipv4/ip_forward
    ip link add boxes address 02:00:00:66:00:01 type bridge
    ip address add 10.66.0.1/24 dev boxes
    ip link set boxes up
    iptables -t nat -A POSTROUTING -s 10.66.0.0/24 ! -o boxes -j MASQUERADE
    mkdir -p /run/boxes
    ;;
  plug) exec unshare --net "$0" plugged "$@" ;;
  plugged)
    for number in {10..250}; do mkdir "/run/boxes/$number" 2>/dev/null && break; done
    ip link add eth0 type veth peer name "box$number" netns 1
    nsenter --target 1 --net sh -ec "ip link set box$number master boxes up; ${SHARED:+:} bridge link set dev box$number isolated on"
    ip -batch - <<<$'link set lo up\nlink set eth0 up\n'"address add 10.66.0.$number/24 dev eth0"$'\nroute add default via 10.66.0.1'
    echo 0 65534 >/proc/sys/net/ipv4/ping_group_range
    [[ $1 == -- ]] || { sh -e "$1" </dev/null; shift; }
    exec "${@:2}"
    ;;
  far)
    near=192.0.2.$((4 * $2 + 1))
    ip netns add "$1"
    ip link add "$1" type veth peer name eth0 netns "$1"
    ip -batch - <<<"address add $near/30 dev $1"$'\n'"link set $1 up"
    ip -netns "$1" -batch - <<<$'link set lo up\nlink set eth0 up\n'"address add 192.0.2.$((4 * $2 + 2))/30 dev eth0"$'\n'"route add default via $near"
    ;;
  await) timeout 60 bash -c "until (exec 3<>/dev/tcp/$1/$2) 2>/dev/null; do sleep 0.05; done" ;;
esac
