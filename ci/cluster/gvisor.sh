#!/usr/bin/env bash
# Lets containerd's runc shim drive runsc, since Debian does not package gVisor's own shim. As with that
# one, a pod is one gVisor kernel in the pod's cgroup, and its containers are started inside it.
set -euo pipefail

# The shim calls: --root DIR --log FILE --log-format json VERB [OPTION...] ID
# On a recent kernel Debian's runsc refuses to set up its own network stack. With --network=host it uses
# the kernel's, still inside the pod's network namespace.
runsc=(runsc --network=host "${@:1:6}")
shift 6
verb=$1
id=${!#}
bundle=/run/containerd/io.containerd.runtime.v2.task/k8s.io/$id

is_pause() {
  jq --exit-status '.annotations["io.kubernetes.cri.container-type"] == "sandbox"' "$bundle/config.json" >/dev/null
}

# The shim expects a container to be a process: one that has the container's stdio, and its exit code.
stand_in() {
  local status
  read -r <"$bundle/started"
  status=$("${runsc[@]}" wait "$id" 2>/dev/null | jq .exitStatus) || status=128
  exit "$status"
}

if [[ $verb == create ]] && is_pause; then
  config=$(jq '.annotations["dev.gvisor.spec.cgroup-parent"] = (.linux.cgroupsPath | sub("/[^/]*$"; ""))' "$bundle/config.json")
  echo "$config" >"$bundle/config.json"
elif [[ $verb == create ]]; then
  "${runsc[@]}" "$@"
  mkfifo "$bundle/started"
  stand_in <&0 &
  printf %s $! >"$bundle/init.pid"
  exit
elif [[ $verb == start && -p $bundle/started ]]; then
  # runsc takes a container's stdio now, where runc takes it at `create`.
  stdio=/proc/$(<"$bundle/init.pid")/fd
  trap 'echo >"$bundle/started"' EXIT
  "${runsc[@]}" "$@" <"$stdio/0" >"$stdio/1" 2>"$stdio/2"
  exit
elif [[ $verb == kill ]]; then
  # The shim knows a container that has already ended by runc's words for it, and else retries for ever.
  "${runsc[@]}" "$@" && exit
  if "${runsc[@]}" state "$id" | grep --quiet '"status": "stopped"'; then echo "container not running" >&2; fi
  exit 1
fi
exec "${runsc[@]}" "$@"
