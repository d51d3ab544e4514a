#!/usr/bin/env bash
# Runs `prove` many times with a 2 s deadline, the second half beside processes that keep every core
# busy, and fails unless every proof holds every time.
#
#   ci/flakes.sh SANDPROOF_BINARY RUNTIME [RUNS]
set -euo pipefail

sandproof=${1:?usage: ci/flakes.sh SANDPROOF_BINARY RUNTIME [RUNS]}
runtime=${2:?name a runtime: embedded or docker}
runs=${3:-20}
work=$(mktemp -d)
spinners=()
trap 'kill "${spinners[@]}" 2>/dev/null; rm -rf "$work"' EXIT
"$sandproof" keygen "$work/key" >/dev/null

for ((run = 1; run <= runs; run++)); do
  while ((run > runs / 2 && ${#spinners[@]} < $(nproc))); do
    # It also ends when this script is killed.
    while kill -0 $$ 2>/dev/null; do :; done &
    spinners+=($!)
  done
  "$sandproof" prove --runtime "$runtime" --deadline 2s --key "$work/key.pem" --out "$work/out" --json \
    >"$work/$run.json" 2>"$work/log" || [[ -s $work/$run.json ]] || { cat "$work/log"; exit 1; }
  jq --raw-output --arg run "$run" '.proofs[]
    | (select(.outcome != "held") | "run \($run): \(.id) is \(.outcome): \(.summary)"),
      (.id as $id | .evidence[].text | select(startswith("an earlier try")) | "run \($run): \($id): \(.)")
  ' "$work/$run.json"
done
jq --slurp --raw-output --exit-status '[.[].proofs[].outcome == "held"]
  | "\(map(select(.)) | length) of \(length) outcomes are held", all' "$work"/*.json
