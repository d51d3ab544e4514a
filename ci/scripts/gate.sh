#!/usr/bin/env bash
# Proves a sandbox in CI, and exits with the gate's decision. Run it in a git checkout.
#
#   gate.sh check    a change under review: no secret, and the policy of the trusted branch
#   gate.sh attest   a commit on a protected branch: signs, then verifies against that commit
#
#   SANDPROOF_POLICY          the policy, from the root of the repository, with its keys beside it
#   SANDPROOF_TRUSTED_BRANCH  check: the branch of `origin` to take the policy from
#   SANDPROOF_SIGNING_KEY     attest: the PEM text of the key
#   SANDPROOF_ARGS            more arguments for `prove`, one to a line
#   SANDPROOF_BASE            an earlier attestation, or its folder, to compare with in the job summary
#   SANDPROOF_OUT             the output folder (default sandproof-out)
#   SANDPROOF_BIN             the binary (default sandproof)
set -euo pipefail

# From here on, no child has the key unless it is handed over by name.
key=${SANDPROOF_SIGNING_KEY:-}
export -n key
unset SANDPROOF_SIGNING_KEY

mode=${1:-}
sandproof=${SANDPROOF_BIN:-sandproof}
out=${SANDPROOF_OUT:-sandproof-out}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

fail() {
  echo "error: $*" >&2
  exit 2
}

is_protected_branch() {
  case ${GITHUB_EVENT_NAME:-} in
    push | release | schedule | workflow_dispatch) [[ ${GITHUB_REF_PROTECTED:-} == true ]] ;;
    '') [[ ${CI_COMMIT_REF_PROTECTED:-} == true && ${CI_PIPELINE_SOURCE:-} != *_request_event ]] ;;
    *) false ;;
  esac
}

fetch_trusted_branch() {
  local branch=${SANDPROOF_TRUSTED_BRANCH:-} options=(--quiet --no-tags --no-recurse-submodules)
  [[ $branch ]] || fail "set SANDPROOF_TRUSTED_BRANCH to the protected branch that holds the policy"
  if [[ $(git rev-parse --is-shallow-repository) == true ]]; then options+=(--depth=1); fi
  git fetch "${options[@]}" origin "refs/heads/$branch" ||
    fail "cannot fetch the branch $branch of origin; the checkout needs to keep its read access"
}

# Copies the policy's folder out of a commit, so that the working tree has no say in it.
take_policy() {
  local commit=$1 root
  root=$(git rev-parse --show-toplevel)
  git cat-file -e "$commit:$SANDPROOF_POLICY" 2>/dev/null ||
    fail "$SANDPROOF_POLICY is not on the trusted branch; a policy counts only once it is merged"
  mkdir "$work/trusted"
  git -C "$root" archive "$commit" -- "$(dirname "$SANDPROOF_POLICY")" | tar -x -C "$work/trusted"
  policy=$work/trusted/$SANDPROOF_POLICY
}

# A link that came with the checkout could lead the output, and the `rm` below, anywhere.
refuse_links() {
  local path=$out root parent
  root=$(git rev-parse --show-toplevel)
  while [[ $path != / && $path != . ]]; do
    parent=$(dirname -- "$path")
    if [[ -L $parent/$(basename -- "$path") && $(realpath -- "$parent")/ == "$root"/* ]]; then
      fail "the output folder is behind a symbolic link of the checkout; remove $path, or set SANDPROOF_OUT"
    fi
    path=$parent
  done
}

read_arguments() {
  local line
  arguments=(--out "$out")
  while IFS=$' \t\r' read -r line; do
    if [[ $line ]]; then arguments+=("$line"); fi
  done <<<"${SANDPROOF_ARGS:-}"
  # A file that came with the checkout must not be published as the output of a run that failed.
  rm -f -- "$out"/{attestation.dsse.json,fleet.intoto.jsonl,attestation.sigstore.json,report.html,summary.md,junit.xml,results.sarif}
}

# The signed file of a run, of one target or of a fleet. Nothing if there is none.
signed_in() {
  find "$1" -maxdepth 1 -type f \( -name attestation.dsse.json -o -name fleet.intoto.jsonl \) -print -quit 2>/dev/null
}

check() {
  [[ -z $key ]] || fail "the signing key reached a job that runs unreviewed code; give it to the attest job only"
  case ${GITHUB_EVENT_NAME:-} in
    pull_request_target | workflow_run) fail "$GITHUB_EVENT_NAME has the repository's secrets; use pull_request" ;;
  esac
  fetch_trusted_branch
  take_policy FETCH_HEAD
  "$sandproof" keygen "$work/untrusted" >/dev/null
  "$sandproof" prove "${arguments[@]}" --key "$work/untrusted.pem" --policy "$policy" | tee "$work/decision" || status=$?
  # An argument such as --help ends with 0 too, having proved nothing.
  ((status != 0)) || [[ $(signed_in "$out") ]] || fail "no proof was run; check SANDPROOF_ARGS"
}

attest() {
  is_protected_branch || fail "attest signs only on a protected branch or tag, never for a pull request"
  take_policy HEAD
  local commit
  commit=$(git rev-parse HEAD)
  SANDPROOF_SIGNING_KEY=$key "$sandproof" prove "${arguments[@]}" --policy "$policy" || status=$?
  # The policy shows its waivers in the reports. The decision that counts is on the signed file.
  [[ $(signed_in "$out") ]] || exit $((status ? status : 2))
  status=0
  "$sandproof" verify "$(signed_in "$out")" --policy "$policy" --commit "$commit" | tee "$work/decision" || status=$?
}

# The decision is made by now, and nothing here changes it.
compare() {
  local trusted=(--policy "$policy")
  if [[ $mode == check ]]; then trusted+=(--pub "$work/untrusted.pub.pem"); fi
  if [[ -d $SANDPROOF_BASE ]]; then SANDPROOF_BASE=$(signed_in "$SANDPROOF_BASE"); fi
  if [[ ! -f $SANDPROOF_BASE ]]; then
    echo "There is no attestation of the trusted branch to compare with."
    return
  fi
  "$sandproof" diff "${trusted[@]}" --markdown -- "$SANDPROOF_BASE" "$(signed_in "$out")" \
    >"$work/diff" 2>"$work/why" || true
  if [[ -s $work/diff ]]; then
    cat "$work/diff"
  else
    printf 'The attestation of the trusted branch was not compared:\n\n'
    sed 's/^/    /' "$work/why"
  fi
}

summarise() {
  if ((status == 0)); then echo "# The gate allows"; else echo "# The gate does not allow (exit $status)"; fi
  echo
  # Indented, so that it is shown as plain text.
  sed -nE '/^(note:|waiver:|ALLOWED|DENIED)/,$s/^/    /p' "$work/decision"
  echo
  if [[ ${SANDPROOF_BASE:-} && $(signed_in "$out") ]]; then compare && echo; fi
  if [[ -f $out/summary.md ]]; then cat "$out/summary.md"; fi
}

[[ $mode == check || $mode == attest ]] || fail "usage: gate.sh check|attest"
[[ ${SANDPROOF_POLICY:-} ]] || fail "set SANDPROOF_POLICY to the path of the policy"
status=0
refuse_links
read_arguments
if [[ $mode == check ]]; then check; else attest; fi
if [[ ${GITHUB_STEP_SUMMARY:-} ]]; then summarise >>"$GITHUB_STEP_SUMMARY"; fi
if [[ ${GITHUB_OUTPUT:-} && -f $out/results.sarif ]]; then echo "written=true" >>"$GITHUB_OUTPUT"; fi
exit "$status"
