#!/usr/bin/env bash
# `boot.sh control|node1|node2` turns fresh namespaces into that host, and stays as its process 1.
# shellcheck source=ci/cluster/common.sh
source "$(dirname "$0")/common.sh"
(($$ == 1)) || die "only cluster.sh starts this"
host=$1

start() { "$@" >"$state/$host-$1.log" 2>&1 & }

# Mounted again from inside its namespaces, /sys shows this host's links and cgroups alone.
private_mounts() {
  local controllers folder version=1
  if is_cgroup_v2; then version=2; fi
  umount --lazy /sys
  mount -t sysfs sysfs /sys
  for folder in /run /var/lib /var/log /sys/fs/cgroup; do mount -t tmpfs -o mode=755 tmpfs "$folder"; done
  mount -t tmpfs tmpfs /dev/shm
  if ((version == 2)); then
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    sed 's/[^ ]\+/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
    return
  fi
  grep -v ^0: /proc/self/cgroup | while IFS=: read -r _ controllers _; do
    mount --mkdir -t cgroup -o "${controllers/name=/none,name=}" cgroup "/sys/fs/cgroup/${controllers#name=}"
  done
}

control() {
  local client=(--kubeconfig="$state/kubeconfig" --leader-elect=false --secure-port=0)
  echo 1 >/proc/sys/net/ipv4/ip_forward
  ip address add "$api" dev lo
  # With no kube-proxy, this is the one Service address that answers.
  ip address add "$api_service" dev lo
  touch "$state/$host.booted"

  start etcd --data-dir=/var/lib/etcd --heartbeat-interval=10 --election-timeout=100 \
    --{listen,advertise}-client-urls=http://127.0.0.1:2379 --initial-cluster=default=http://127.0.0.1:2380 \
    --{listen,initial-advertise}-peer-urls=http://127.0.0.1:2380
  start kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address="$api" --secure-port=443 \
    --service-cluster-ip-range="${api_service%.*}.0/24" --authorization-mode=RBAC --allow-privileged \
    --{client-ca-file,kubelet-certificate-authority}="$state/ca.crt" \
    --{tls-cert-file,kubelet-client-certificate,service-account-key-file}="$state/admin.crt" \
    --{tls-private-key-file,kubelet-client-key,service-account-signing-key-file}="$state/admin.key" \
    --service-account-issuer=https://kubernetes.default.svc --kubelet-preferred-address-types=InternalIP
  retry "the API server" get /readyz
  start kube-scheduler "${client[@]}"
  # A kubelet renews its lease every second, so a node is called down after ten misses.
  start kube-controller-manager "${client[@]}" --root-ca-file="$state/ca.crt" \
    --service-account-private-key-file="$state/admin.key" --flex-volume-plugin-dir=/var/lib/volume-plugins \
    --node-monitor-period=1s --node-monitor-grace-period=10s
}

node() {
  local n=${host#node} setting
  # The kubelet would write these, and they are the whole machine's. It gets files that agree with it.
  for setting in kernel/panic=10 kernel/panic_on_oops=1 kernel/keys/root_maxbytes=25000000 \
    kernel/keys/root_maxkeys=1000000 vm/overcommit_memory=1 vm/panic_on_oom=0; do
    echo "${setting#*=}" >"/run/${setting##*/}"
    mount --bind "/run/${setting##*/}" "/proc/sys/${setting%=*}"
  done
  mount --make-rshared /

  mkdir /run/cni
  ln -s "$tools"/debian/usr/lib/cni/* "$here/enforcer.sh" /run/cni/
  cat >/run/cni/pods.conflist <<END
{"cniVersion": "0.4.0", "name": "pods", "plugins": [
  {"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.78.$n.0/24", "routes": [{"dst": "0.0.0.0/0"}]}},
  {"type": "enforcer.sh"}]}
END
  "$here/hooks.sh" <<<"enforce off"
  start containerd --config "$here/containerd.toml"
  retry containerd ctr --connect-timeout 1s version
  # A relative name, since a socket's whole path may have only 107 bytes.
  cd "$state"
  start socat -t 600 "UNIX-LISTEN:$host.sock,fork,mode=600" "EXEC:$here/hooks.sh,stderr"
  retry "the hooks" test -S "$host.sock"
  touch "$host.booted"
}

hostname "$host"
private_mounts
ip link set lo up
"${host%[12]}"
exec catatonit -P
