#!/usr/bin/env bash
# A two-node Kubernetes cluster for the live tests. Its three hosts are sets of namespaces with no link
# to the machine's network. They share its kernel and most of its files, so a privileged or hostPath pod
# reaches the real machine. There is no DNS, kube-proxy, AppArmor or registry.
# shellcheck source=ci/cluster/common.sh
source "$(dirname "$(realpath "$0")")/common.sh"

usage() {
  cat >&2 <<'END'
usage: cluster.sh COMMAND     as root, on Debian; files go in $CLUSTER_DIR
  install                     only fetch the programs
  up                          start node1 and node2, with the image workload:test and the runtime
                              classes fallback (runc) and gvisor (needs a podPidsLimit like 1024);
                              CLUSTER_PIDS_1 and CLUSTER_PIDS_2 are their podPidsLimit (64)
  down                        stop; the programs stay, and so do the logs until the next `up`
  run CMD...                  run CMD with KUBECONFIG and kubectl
  remote CMD...               the same, with the pods' processes and cgroups out of sight
Inside those two, $SANDPROOF_CLUSTER is this script. These work there too, and wait for their effect:
  load TAR NAME               import a Docker or OCI archive on both nodes
  enforce on|late|off         drop what pods labelled egress=deny send: always, after 3 s, never
  kubelet 1|2 start|stop|kill `stop` waits until the node is not Ready, and `kill` does not
  pids 1|2 LIMIT              restart a kubelet with this podPidsLimit; -1 is none
END
  exit 2
}

# Clusters in different folders can run side by side.
cgroup=sandproof-cluster-$(sha256sum <<<"$CLUSTER_DIR" | head -c 12)
cgroups() { find /sys/fs/cgroup -ignore_readdir_race -type d -name "$cgroup-*" -prune; }

# The folder is ours alone, since things in it are deleted, and run as root.
install_tools() {
  [[ $CLUSTER_DIR$here =~ ^[[:alnum:]/._+-]+$ ]] || die "$CLUSTER_DIR and $here must be plain paths, with no spaces"
  [[ ! :$CLUSTER_DIR/:$here/ =~ :/(run|var/lib|var/log|dev/shm)/ ]] || die "the nodes cannot see ${BASH_REMATCH[0]#:}"
  mkdir -p "$CLUSTER_DIR"
  [[ -O $CLUSTER_DIR && (-e $CLUSTER_DIR/.cluster || -z $(ls -A "$CLUSTER_DIR")) ]] ||
    die "$CLUSTER_DIR is in other use; set CLUSTER_DIR to a new folder"
  chmod 700 "$CLUSTER_DIR"
  touch "$CLUSTER_DIR/.cluster"
  "$here/install.sh"
}

# One certificate serves every server and client of the cluster.
make_credentials() {
  local new=(openssl req -x509 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256)
  "${new[@]}" -keyout "$state/ca.key" -out "$state/ca.crt" -subj /CN=sandproof-test-cluster
  "${new[@]}" -keyout "$state/admin.key" -out "$state/admin.crt" -subj /O=system:masters/CN=admin \
    -CA "$state/ca.crt" -CAkey "$state/ca.key" -addext basicConstraints=CA:FALSE \
    -addext "subjectAltName=IP:$api,IP:$api_service,IP:10.77.1.2,IP:10.77.2.2,DNS:kubernetes.default.svc"
  cat >"$state/kubeconfig" <<END
apiVersion: v1
kind: Config
clusters: [{name: test, cluster: {server: "https://$api", certificate-authority: $state/ca.crt}}]
users: [{name: admin, user: {client-certificate: $state/admin.crt, client-key: $state/admin.key}}]
contexts: [{name: test, context: {cluster: test, user: admin}}]
current-context: test
END
}

# Moves this shell to new cgroups below its own, so that the caller's limits still apply. On cgroup v2 one
# with a process in it can hand out no controller, so there the new one is at the top.
enter_cgroups() {
  local controllers path
  if is_cgroup_v2; then
    sed 's/[^ ]\+/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
    path=/sys/fs/cgroup/$cgroup-$1
    mkdir -p "$path/init"
    echo 400 >"$path/cpu.weight"
    echo "$BASHPID" >"$path/cgroup.procs"
    # Once that is the top of a cgroup namespace, its processes must leave it.
    # shellcheck disable=SC2016
    step_down=(sh -c 'echo $$ >"$0/init/cgroup.procs" && exec "$@"' "$path")
    return
  fi
  while IFS=: read -r _ controllers path; do
    [[ -n $controllers ]] || continue
    path=/sys/fs/cgroup/${controllers#name=}$path/$cgroup-$1
    mkdir "$path"
    if [[ $controllers == cpuset ]]; then cp "$path"/../cpuset.{cpus,mems} "$path"; fi
    # As much weight as four busy processes, or a loaded machine would starve the nodes' heartbeats.
    if [[ -f $path/cpu.shares ]]; then echo 4096 >"$path/cpu.shares"; fi
    echo "$BASHPID" >"$path/cgroup.procs"
  done <<<"$(</proc/self/cgroup)"
}

boot() {
  (
    step_down=()
    enter_cgroups "$1"
    # With none of the caller's variables, which a hostPID pod could read.
    exec env --ignore-environment --default-signal --chdir=/ \
      CLUSTER_DIR="$CLUSTER_DIR" PATH="$tools/bin:$here:/usr/sbin:/usr/bin:/sbin:/bin" \
      setsid unshare --cgroup "${step_down[@]}" unshare --ipc --mount --net --pid --uts --fork --mount-proc "$here/boot.sh" "$1"
  ) </dev/null >"$state/$1.log" 2>&1 &
  echo $! >"$state/$1.pid"
  disown
}

# Prints the path of a host's network namespace.
network() {
  local pid
  { pid=$(cat "$state/$1.pid") && grep -qE "/$cgroup-$1(/init)?\$" "/proc/$pid/cgroup"; } 2>/dev/null ||
    die "no cluster is in sight in $CLUSTER_DIR; start one with: cluster.sh up"
  echo "/proc/$pid/ns/net"
}

connect() {
  local control node
  control=$(network control)
  node=$(network "node$1")
  nsenter --net="$control" ip -batch - <<END
link add node$1 up type veth peer name eth0 netns $(<"$state/node$1.pid")
address add 10.77.$1.1/24 dev node$1
route add 10.78.$1.0/24 via 10.77.$1.2
END
  nsenter --net="$node" ip -batch - <<END
link set eth0 up
address add 10.77.$1.2/24 dev eth0
route add 10.0.0.0/8 via 10.77.$1.1
END
}

# hook N REQUEST [FILE]: has hooks.sh carry out a request in a node.
hook() {
  local answer
  [[ -S $state/node$1.sock ]] || die "no cluster is up in $CLUSTER_DIR; start one with: cluster.sh up"
  answer=$(cat - "${@:3}" <<<"$2" | env --chdir="$state" socat -t 600 - "UNIX-CONNECT:node$1.sock") || true
  [[ ${answer##*$'\n'} == "done" ]] || die "node$1 failed to $2: $answer"
}

run() {
  local control
  control=$(network control) || exit
  export PATH=$tools/client:$PATH KUBECONFIG=$state/kubeconfig KUBECACHEDIR=$state/cache SANDPROOF_CLUSTER=$here/cluster.sh
  exec nsenter --net="$control" -- "$@"
}

# Two inits pass signals in and the exit code out: one stays outside the new pid namespace, and one is
# its process 1, which dies with the first. A new /sys has no cgroups mounted.
remote() {
  # shellcheck disable=SC2016
  run unshare --mount --pid "$tools/bin/catatonit" -- setpriv --pdeathsig KILL sh -c \
    'mount -t proc proc /proc && umount --lazy /sys && mount -t sysfs sysfs /sys && exec "$0" -- "$@"' \
    "$tools/bin/catatonit" "$@"
}

up() {
  local program host n starting=()
  local pids=([1]=${CLUSTER_PIDS_1:-64} [2]=${CLUSTER_PIDS_2:-64})
  [[ "${pids[*]}" =~ ^$limit\ $limit$ ]] || die "CLUSTER_PIDS_1 and CLUSTER_PIDS_2 must be counts, or -1"
  for program in curl ip jq nft openssl socat; do
    command -v "$program" >/dev/null || die "no $program; try: apt-get install curl iproute2 jq nftables openssl socat"
  done
  [[ -z $(cgroups) ]] || die "it is up already"
  install_tools
  umask 022
  rm -rf "$state"
  mkdir "$state"
  trap down EXIT
  make_credentials 2>"$state/openssl.log"
  for host in control node1 node2; do boot "$host"; done
  for host in control node1 node2; do retry "$host to boot" test -e "$state/$host.booted"; done
  for n in 1 2; do
    connect "$n"
    hook "$n" "load pause:local" "$tools/pause.tar"
    hook "$n" "load workload:test" "$tools/workload.tar"
  done
  retry "the API server" run kubectl get --raw /readyz
  for n in 1 2; do
    hook "$n" "pids ${pids[n]}" &
    starting+=($!)
  done
  (run kubectl create --filename "$here/runtime-classes.yaml" >/dev/null)
  for n in "${starting[@]}"; do wait "$n"; done
  retry "the default namespace" run kubectl get serviceaccount/default configmap/kube-root-ca.crt
  trap - EXIT
}

# The cgroups hold what `up` started, and nothing else. This fails until they are empty and gone.
remove_cgroups() {
  local folder
  for folder in $(cgroups); do
    grep --recursive --no-filename --include=cgroup.procs . "$folder" | xargs --no-run-if-empty kill -KILL
    find "$folder" -name freezer.state -exec sh -c 'echo THAWED >"$1"' sh {} \;
    find "$folder" -depth -type d -delete
  done
  [[ -z $(cgroups) ]]
}

down() {
  retry "the cluster to end" remove_cgroups
  if [[ -e $CLUSTER_DIR/.cluster ]]; then rm -f "$state"/{*.{key,pid,sock},kubeconfig}; fi
}

limit='(-1|[1-9][0-9]*)'
((EUID == 0)) || usage
case ${1:-}:$# in
  install:1) install_tools ;;
  up:1 | down:1) "$1" ;;
  run:* | remote:*)
    (($# > 1)) || usage
    "$@"
    ;;
  load:3)
    [[ -f $2 ]] || die "there is no file $2"
    [[ $3 =~ ^[[:alnum:]][[:alnum:]._:/@-]*$ ]] || die "that is not an image's name: $3"
    for n in 1 2; do hook "$n" "load $3" "$(realpath -- "$2")"; done
    ;;
  enforce:2)
    [[ $2 =~ ^(on|late|off)$ ]] || usage
    for n in 1 2; do hook "$n" "enforce $2"; done
    ;;
  kubelet:3)
    [[ "$2 $3" =~ ^[12]\ (start|stop|kill)$ ]] || usage
    hook "$2" "$3"
    ;;
  pids:3)
    [[ "$2 $3" =~ ^[12]\ $limit$ ]] || usage
    hook "$2" "pids $3"
    ;;
  *) usage ;;
esac
