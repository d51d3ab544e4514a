#!/usr/bin/env bash
# Runs recipes, and compares what does not hold with the "# broken:" and "# inconclusive:" lines of each.
# A script beside a recipe starts what that needs, and then prints a line.
#
#   [DEADLINE=60s] ci/recipes/check.sh SANDPROOF_BINARY RECIPE...
set -euo pipefail

sandproof=$(realpath "${1:?usage: ci/recipes/check.sh SANDPROOF_BINARY RECIPE...}")
shift
recipes=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
work=$(mktemp -d)
# Not this machine's own, and not in /tmp, which a recipe may let the workload write.
home=$(mktemp -d --tmpdir=/var/tmp)
trap 'jobs -p | xargs --no-run-if-empty kill; wait; rm -rf "$work" "$home"' EXIT
# Podman keeps a user's containers there, and not in the home below.
export XDG_DATA_HOME=${XDG_DATA_HOME:-$HOME/.local/share}
# Podman marks an OOM kill with a file in the working directory.
cd "$work"
ln -s "$(dirname "$recipes")" ci
"$sandproof" keygen "$work/key" >/dev/null

for name in "${@:?name a recipe, such as docker}"; do
  recipe=$recipes/$name.toml
  if grep -q sandproof-python "$recipe"; then
    ci/python-image.sh
  fi
  if words=$(grep -oP '^# +ci/box-image.sh \K[^#]*' "$recipe"); then
    # shellcheck disable=SC2086 # an image's name, and what goes into it
    ci/box-image.sh $words
  fi
  if [[ -x $recipes/$name.sh ]]; then
    mkfifo "$name.ready"
    "$recipes/$name.sh" >"$name.ready" &
    read -r <"$name.ready"
  fi
  if ((EUID != 0)) && grep -q setpriv "$recipe"; then
    sed 's/setpriv --reuid 65534 --regid 65534 --clear-groups//' "$recipe" >"$name.toml"
    recipe=$name.toml
  fi
  # Its exit code says that something did not hold, which the comparison tells more exactly.
  HOME=$home "$sandproof" prove --config "$recipe" \
    ${DEADLINE:+--deadline "$DEADLINE"} --key "$work/key.pem" --out "$work/out" --json >"$work/run" || true
  [[ $(jq '.result' "$work/run") ]]
  jq --raw-output '.proofs[] | select(.outcome | IN("broken", "inconclusive")) | "\(.outcome): \(.id)"' "$work/run" |
    sort >"$work/found"
  awk '/^# (broken|inconclusive):/ { for (i = 3; i <= NF; i++) print $2, $i }' "$recipe" | sort >"$work/expected"
  diff -u "$work/expected" "$work/found" ||
    { jq --raw-output '.proofs[] | select(.outcome | IN("broken", "inconclusive")) | .summary' "$work/run"; exit 1; }
  echo "ok: $name"
done
