#!/usr/bin/env bash
# Runs inside a node, behind its socket. It reads one request from the first line of stdin, and prints
# "done" once that has taken effect.
# shellcheck source=ci/cluster/common.sh
source "$(dirname "$0")/common.sh"
[[ $HOSTNAME == node[12] ]] || die "only a node runs this"
node=/api/v1/nodes/$HOSTNAME
ready='.status.conditions[] | select(.type == "Ready")'

hook_enforce() {
  local -A rule=([on]='iifname @denied drop' [late]='iifname @denied iifname != @young drop' [off]='')
  nft --file - <<END
table inet egress {
  set denied { type ifname; }
  set young { type ifname; flags timeout; }
  chain forward { type filter hook forward priority filter; }
}
flush chain inet egress forward
table inet egress {
  chain forward {
    ct state established,related accept
    ${rule[$1]}
  }
}
END
}

# The kubelet holds this lock for as long as it lives.
kubelet_is_gone() { flock --nonblock /run/kubelet.lock true; }

hook_kill() {
  kubelet_is_gone || kill -KILL "$(</run/kubelet.pid)"
  retry "the kubelet to end" kubelet_is_gone
}

hook_stop() {
  hook_kill
  retry "$HOSTNAME to be called down" holds "$node" "$ready | .status != \"True\""
}

hook_start() {
  local since=0
  if kubelet_is_gone; then
    since=$EPOCHSECONDS
    flock --no-fork /run/kubelet.lock kubelet --config=/run/kubelet.yaml --kubeconfig="$state/kubeconfig" \
      --node-ip="10.77.${HOSTNAME#node}.2" </dev/null >>"$state/$HOSTNAME-kubelet.log" 2>&1 &
    echo $! >/run/kubelet.pid
  fi
  retry "the kubelet to answer" get "$node/proxy/healthz"
  retry "$HOSTNAME to be ready" holds "$node" "all(.spec.taints[]?; .key | test(\"/(not-ready|unreachable)$\") | not)
    and ($ready | .status == \"True\" and (.lastHeartbeatTime | fromdate) >= $since)"
}

hook_pids() {
  hook_kill
  cat >/run/kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
podPidsLimit: $1
authentication: {x509: {clientCAFile: $state/ca.crt}}
tlsCertFile: $state/admin.crt
tlsPrivateKeyFile: $state/admin.key
nodeLeaseDurationSeconds: 4
# Stop, rather than change one of the machine's kernel settings.
protectKernelDefaults: true
makeIPTablesUtilChains: false
failSwapOn: false
oomScoreAdj: 0
volumePluginDir: /var/lib/volume-plugins
# No DNS server runs. The address only spares each pod a warning.
clusterDNS: [${api_service}0]
clusterDomain: cluster.local
resolvConf: ""
# Nothing can be pulled again, so no image is collected, and no pod is evicted for a full disk.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
END
  hook_start
}

images() { ctr --namespace k8s.io images "$@"; }
is_known_to_kubelet() { images list "name==\"$1\"" | grep io.cri-containerd.image=managed; }

# The archive is the rest of stdin.
hook_load() {
  local name=$1 library
  if [[ $name == pause:local ]]; then
    images import - >/dev/null
    return
  fi
  # The kubelet asks for the full name. containerd has spelt out the pause image's, so copy from that.
  library=$(images list --quiet | sed -n 's|/pause:local$||p')
  [[ ${name##*/} == *:* ]] || name+=:latest
  if [[ $name != */* ]]; then
    name=$library/$name
  elif [[ ! $name =~ ^(localhost|[^/]*[.:][^/]*)/ ]]; then
    name=${library%/*}/$name
  fi
  # Not straight to its name: if the archive has that name too, the index is collected mid-import.
  images import --index-name "$library/loading:$$" - >/dev/null
  images tag --force "$library/loading:$$" "$name" >/dev/null
  images remove "$library/loading:$$" >/dev/null
  retry "the image $1" is_known_to_kubelet "$name"
}

read -r hook argument
"hook_$hook" "$argument"
echo "done"
