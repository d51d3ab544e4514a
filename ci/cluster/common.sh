# shellcheck shell=bash disable=SC2034
# The paths, addresses and helpers that the cluster's scripts share.
set -euo pipefail

here=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
CLUSTER_DIR=$(realpath -m "${CLUSTER_DIR:-/var/tmp/sandproof-cluster}")
tools=$CLUSTER_DIR/tools
state=$CLUSTER_DIR/state
export CLUSTER_DIR

# Node N is 10.77.N.2, and its pods are in 10.78.N.0/24. The control host routes between the nodes.
api=10.77.0.1
api_service=10.96.0.1

die() {
  echo "cluster: $*" >&2
  exit 1
}

is_cgroup_v2() { [[ -f /sys/fs/cgroup/cgroup.controllers ]]; }

# retry WHAT COMMAND...: until it succeeds. After 90 s it gives up, with the command's last words.
retry() {
  local what=$1 end=$((SECONDS + 90)) said
  shift
  until said=$("$@" 2>&1); do
    ((SECONDS < end)) || die "timed out waiting for $what (logs are in $state): $said"
    sleep 0.2
  done
}

# get PATH: reads from the API server, for far less CPU than kubectl takes to start.
get() {
  curl --silent --show-error --fail --max-time 10 --noproxy '*' \
    --cacert "$state/ca.crt" --cert "$state/admin.crt" --key "$state/admin.key" "https://$api$1"
}

# holds PATH FILTER: whether a jq filter is true of an API object.
holds() { get "$1" | jq --exit-status "$2"; }
