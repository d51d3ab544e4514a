#!/usr/bin/env bash
# Records what each proof gathers in sound and weakened sandboxes, for the offline tests of the judges.
# It needs root, Docker, runsc and Python, as a whole calibration does.
#
#   ci/record-facts.sh target/debug/sandproof [WEAKENING...]
set -euo pipefail
sandproof=$(realpath "$1")
shift
kept=$(dirname "$0")/../proofs/recorded/facts.jsonl
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

only=()
for name in "$@"; do only+=(--only "$name"); done
"$sandproof" calibrate --runtime embedded --record-facts "$work/embedded" --json "${only[@]}" >"$work/trials"
rest=()
for name in $(jq -r '.weakenings[] | select(.outcome == "unsupported").name' "$work/trials"); do rest+=(--only "$name"); done
touch "$work/docker"
[ ${#rest[@]} = 0 ] || "$sandproof" calibrate --runtime docker --record-facts "$work/docker" "${rest[@]}"
[ $# = 0 ] || cp "$kept" "$work/earlier"
touch "$work/earlier"

# The last try of each is kept. A judge compares the host's mounts by device, so their paths need not be told.
cat "$work"/{earlier,docker,embedded} | jq --slurp --compact-output '
  group_by([.proof, .weakening, .expected.terms.profile])[] | last
  | (.facts | objects | .tables | arrays | .[].Is? | arrays | .[] | select(.point != "/")) |= (.point = "/" + .device | .root = "/")
' >"$kept"
