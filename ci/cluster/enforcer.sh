#!/usr/bin/env bash
# A CNI plugin that stands in for a NetworkPolicy enforcer. It reads no policy: before a pod labelled
# egress=deny starts, it lists the pod's link. The `enforce` hook decides what a listed link may send.
# shellcheck source=ci/cluster/common.sh
source "$(dirname "$(realpath "$0")")/common.sh"

request=$(cat)
case $CNI_COMMAND in
  VERSION) echo '{"cniVersion": "0.4.0", "supportedVersions": ["0.4.0"]}' ;;
  ADD)
    [[ $CNI_ARGS =~ K8S_POD_NAMESPACE=([^;]+) ]] && namespace=${BASH_REMATCH[1]}
    [[ $CNI_ARGS =~ K8S_POD_NAME=([^;]+) ]] && pod=${BASH_REMATCH[1]}
    egress=$(get "/api/v1/namespaces/$namespace/pods/$pod" | jq --raw-output .metadata.labels.egress)
    if [[ $egress == deny ]]; then
      link=$(jq 'first(.prevResult.interfaces[] | select(has("sandbox") | not)).name' <<<"$request")
      nft "add element inet egress denied { $link }; add element inet egress young { $link timeout 3s }"
    fi
    jq .prevResult <<<"$request"
    ;;
esac
