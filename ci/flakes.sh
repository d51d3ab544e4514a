#!/usr/bin/env bash
# Runs `prove` many times with a 2 s deadline, beside processes that keep the cores busy.
#
#   ci/flakes.sh SANDPROOF_BINARY RUNTIME|RECIPE [RUNS [SPINNERS]]
#
# By default the profile is hardened, the second half of the runs has one spinner for each core, and
# every proof must hold every time. With SPINNERS, every run has that many beside it and the profile
# is container: there may be no finding, and nine proofs in ten must hold.
set -euo pipefail

sandproof=${1:?usage: ci/flakes.sh SANDPROOF_BINARY RUNTIME|RECIPE [RUNS [SPINNERS]]}
target=--runtime=${2:?name a runtime, such as embedded, or the file of a recipe}
[[ $2 != *.toml ]] || target=--config=$2
runs=${3:-20}
if [[ -n ${4:-} ]]; then
  profile=container calm_runs=0 busy=$4 least=0.9
else
  profile=hardened calm_runs=$((runs / 2)) busy=$(nproc) least=1
fi
work=$(mktemp -d)
spinners=()
trap 'kill "${spinners[@]}" 2>/dev/null; rm -rf "$work"' EXIT
"$sandproof" keygen "$work/key" >/dev/null

for ((run = 1; run <= runs; run++)); do
  while ((run > calm_runs && ${#spinners[@]} < busy)); do
    # It also ends when this script is killed.
    while kill -0 $$ 2>/dev/null; do :; done &
    spinners+=($!)
  done
  "$sandproof" prove "$target" --profile "$profile" --deadline 2s --key "$work/key.pem" \
    --out "$work/out" --json >"$work/$run.json" 2>"$work/log" || [[ -s $work/$run.json ]] || { cat "$work/log"; exit 1; }
  jq --raw-output --arg run "$run" '.proofs[]
    | (select(.outcome | IN("broken", "inconclusive")) | "run \($run): \(.id) is \(.outcome): \(.summary)"),
      (.id as $id | .evidence[].text | select(startswith("an earlier try")) | "run \($run): \($id): \(.)")
  ' "$work/$run.json"
done
jq --slurp --raw-output --exit-status --argjson least "$least" '[.[].proofs[].outcome | select(. != "not-applicable")]
  | (map(select(. == "held")) | length) as $held | (map(select(. == "broken")) | length) as $broken
  | "\($held) of \(length) outcomes are held, and \($broken) broken", $broken == 0 and $held >= $least * length' "$work"/*.json
