#!/usr/bin/env bash
# Runs the CI scripts and the example policies on real sandboxes, in a throwaway repository.
#
#   ci/test.sh SANDPROOF_BINARY
#
# What needs a missing program is skipped, or fails when SANDPROOF_REQUIRE_ALL=1.
set -euo pipefail

SANDPROOF_BIN=$(realpath "${1:?usage: ci/test.sh SANDPROOF_BINARY}")
ci=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
work=$(mktemp -d)
chmod 755 "$work"
trap '[[ -z ${server_pid:-} ]] || kill "$server_pid"; rm -rf "$work"' EXIT

# This may itself run in CI, whose variables the scripts would take for their own.
unset "${!GITHUB_@}" "${!CI_@}" SANDPROOF_{SIGNING_KEY,OUT,BASE,RELEASE,SHA256,BUILD_CACHE}
export SANDPROOF_BIN SANDPROOF_POLICY=gate/reference.toml SANDPROOF_TRUSTED_BRANCH=main
export SANDPROOF_ARGS=--deadline=2s GITHUB_STEP_SUMMARY=$work/summary GITHUB_OUTPUT=$work/output
export GIT_CONFIG_GLOBAL=/dev/null GIT_{AUTHOR,COMMITTER}_NAME=test GIT_{AUTHOR,COMMITTER}_EMAIL=test@example.invalid
gate=$ci/scripts/gate.sh
quick=--only=playground-semantics

# expect WHAT STATUS TEXT COMMAND...
expect() {
  local what=$1 wanted=$2 text=$3 status=0
  shift 3
  "$@" >"$work/log" 2>&1 || status=$?
  if [[ $status != "$wanted" ]] || { [[ $text ]] && ! grep -qF -- "$text" "$work/log"; }; then
    cat "$work/log"
    echo "FAILED: $what (exit $status; expected $wanted and \"$text\")"
    exit 1
  fi
  echo "ok: $what"
}

available() {
  if "$@" >/dev/null 2>&1; then return; fi
  echo "skipped: \`$*\` does not work here"
  if [[ ${SANDPROOF_REQUIRE_ALL:-} == 1 ]]; then exit 1; fi
  return 1
}

# Runs the script lines of the GitLab template, with the given variables.
gitlab_job() {
  sed -n '/^  script:/,/^  artifacts:/s/^    - //p' "$ci/gitlab.yml" >"$work/job.sh"
  env TMPDIR="$work/tmp" SANDPROOF_REPOSITORY="$work/origin" SANDPROOF_COMMIT="$(git rev-parse main)" "$@" bash -e "$work/job.sh"
}

if available actionlint -version; then
  expect "the workflows pass actionlint" 0 "" env -C "$ci/.." actionlint "$ci"/../.github/workflows/*.yml
fi
if available check-jsonschema --version; then
  expect "the action matches GitHub's schema" 0 ok check-jsonschema --builtin-schema vendor.github-actions "$ci/action.yml"
  expect "the template matches GitLab's schema" 0 ok check-jsonschema --builtin-schema vendor.gitlab-ci "$ci/gitlab.yml"
fi

mkdir "$work/tmp"
git init --quiet --initial-branch=main "$work/origin"
cd "$work/origin"
cp -r "$ci/policies" gate
mkdir ci && cp -r "$ci/scripts" ci
"$SANDPROOF_BIN" keygen "$work/ci" >/dev/null
"$SANDPROOF_BIN" keygen "$work/stranger" >/dev/null
cp "$work/ci.pub.pem" gate
sed -i -E 's/^# (\[\[key|file =|owner =)/\1/' gate/*.toml
git add --all && git commit --quiet --message "Add the gate"
git clone --quiet --depth=1 "file://$work/origin" "$work/checkout"
cd "$work/checkout"
key=SANDPROOF_SIGNING_KEY=$(<"$work/ci.pem")
push=(GITHUB_EVENT_NAME=push GITHUB_REF_PROTECTED=true)

expect "a protected branch is signed and allowed" 0 ALLOWED env "${push[@]}" "$key" "$gate" attest
expect "the job summary has the result" 0 "" grep -F "sandproof ALLOWED" "$work/summary"
expect "the action is told that there is output" 0 "" grep -Fx written=true "$work/output"
cp sandproof-out/attestation.dsse.json "$work/base.json"
expect "a key that the policy does not name is denied" 1 "not authentic" \
  gitlab_job SANDPROOF_MODE=attest CI_COMMIT_REF_PROTECTED=true SANDPROOF_ARGS=$quick SANDPROOF_SIGNING_KEY="$(<"$work/stranger.pem")"
cp sandproof-out/attestation.dsse.json "$work/forged.json"
expect "a missing secret is an error" 2 "set but empty" env "${push[@]}" "$gate" attest
expect "an earlier run's files are not left to be published" 1 "" test -e sandproof-out/report.html
expect "an unprotected branch is not signed" 2 "only on a protected" env GITHUB_EVENT_NAME=push "$key" "$gate" attest
expect "a pull request is not signed" 2 "only on a protected" \
  env GITHUB_EVENT_NAME=pull_request_target GITHUB_REF_PROTECTED=true "$key" "$gate" attest
expect "a merge request is not signed" 2 "only on a protected" \
  gitlab_job SANDPROOF_MODE=attest CI_COMMIT_REF_PROTECTED=true CI_PIPELINE_SOURCE=merge_request_event "$key"
expect "a check that was given the key refuses to run" 2 "attest job only" env "$key" "$gate" check
expect "a check refuses an event that has secrets" 2 "use pull_request" env GITHUB_EVENT_NAME=pull_request_target "$gate" check

# shellcheck disable=SC2016 # a script's text
printf '#!/bin/sh\n"%s" "$@" || exit\n[ "$1" != prove ] || mv sandproof-out/attestation.dsse.json sandproof-out/fleet.intoto.jsonl\n' \
  "$SANDPROOF_BIN" >"$work/as-a-fleet" && chmod +x "$work/as-a-fleet"
expect "a fleet's file is gated too" 0 ALLOWED env "${push[@]}" "$key" SANDPROOF_BIN="$work/as-a-fleet" "$gate" attest

expect "arguments cannot end a check early" 2 "no proof was run" env SANDPROOF_ARGS=--help "$gate" check

mkdir "$work/outside" && echo precious >"$work/outside/report.html"
rm -r sandproof-out && ln -s "$work/outside" sandproof-out
for out in sandproof-out sandproof-out/ ./sandproof-out/deeper "$PWD/sandproof-out"; do
  expect "a link in the checkout does not lead $out outside" 2 "symbolic link" env SANDPROOF_OUT="$out" "$gate" check
done
rm sandproof-out && mkdir sandproof-out && ln -s "$work/outside/report.html" sandproof-out
expect "a link in the output folder is replaced" 1 DENIED env SANDPROOF_ARGS=$quick "$gate" check
expect "nothing outside the checkout was written or removed" 0 "" test "$(cat "$work/outside"/*)" = precious

rm -r sandproof-out
dist=$work/dist
expect "a release is packed" 0 "-linux.tar.gz" "$ci/release.sh" pack "$dist" "$SANDPROOF_BIN"
read -r sum name <"$dist/SHA256SUMS"
archive=$dist/$name
tar --list --file "$archive" >"$work/listing"
for file in man1/sandproof.1 man1/sandproof-prove.1 completions/sandproof _sandproof sandproof.fish LICENSE-MIT; do
  expect "it holds $file" 0 "" grep -- "/$file\$" "$work/listing"
done
attest=("$ci/release.sh" attest "$dist" "$SANDPROOF_POLICY")
expect "a release is not attested without the key" 2 "set SANDPROOF_SIGNING_KEY" "${attest[@]}"
expect "nor on a part of the proofs" 1 DENIED env "$key" "${attest[@]}" $quick
expect "and then it has no attestation" 1 "" test -e "${archive%.tar.gz}.dsse.json"
expect "a release proves itself" 0 ALLOWED env "$key" "${attest[@]}" --deadline=2s
verify=("$SANDPROOF_BIN" verify "${archive%.tar.gz}.dsse.json" --pub "$work/ci.pub.pem" --subject)
expect "its attestation names the archive" 0 ALLOWED "${verify[@]}" "$archive"

# An archive that would install, if its checksum were not looked at. Its binary leaves a mark.
mkdir -p "$work/forged/bin"
printf '#!/bin/sh\ntouch "%s/ran"\n' "$work" >"$work/forged/bin/sandproof"
chmod +x "$work/forged/bin/sandproof"
tar --create --gzip --file "$dist/forged.tar.gz" --directory "$work" forged
expect "and no other archive" 1 DENIED "${verify[@]}" "$dist/forged.tar.gz"

# A stand-in for `cargo install`, which counts its builds.
mkdir "$work/bin"
cat >"$work/bin/cargo" <<END
#!/usr/bin/env bash
echo built >>"$work/builds"
install -D "$SANDPROOF_BIN" "\${!#}/bin/sandproof"
END
chmod +x "$work/bin/cargo"
no_binary=(SANDPROOF_BIN= PATH="$work/bin:$PATH" TMPDIR="$work/tmp")
install=$ci/scripts/install.sh

exec {server}< <(exec python3 -u -m http.server --bind 127.0.0.1 --directory "$dist" 0 2>/dev/null)
server_pid=$!
read -r -u "$server" _ _ _ _ _ port _
url=http://127.0.0.1:$port
pinned=("${no_binary[@]}" no_proxy=127.0.0.1 SANDPROOF_SHA256="$sum")
for place in "$url" "$dist"; do
  expect "an archive with a wrong checksum is refused, from $place" 2 "is refused: its checksum" \
    gitlab_job SANDPROOF_MODE=check "${pinned[@]}" SANDPROOF_RELEASE="$place/forged.tar.gz"
done
expect "a release needs a checksum" 2 "needs its SHA-256" env "${no_binary[@]}" SANDPROOF_RELEASE="$archive" "$install"
expect "a checksum needs a release" 2 "no release archive" env "${pinned[@]}" "$install"
expect "a failed download is an error" 2 "cannot download" env "${pinned[@]}" SANDPROOF_RELEASE="$url/absent" "$install"
expect "a release's name is only text" 2 "nor a file" env "${pinned[@]}" SANDPROOF_RELEASE=$'--help\n::error::forged' "$install"
cp "$work/log" "$work/said"
expect "which is not repeated in the log" 1 "" grep -F ::error "$work/said"
expect "none of those ran a binary, or fell back to a build" 1 "" test -e "$work/ran" -o -e "$work/builds"
expect "the forged archive does run under its own checksum" 0 /bin/sandproof env "${no_binary[@]}" \
  SANDPROOF_RELEASE="$dist/forged.tar.gz" SANDPROOF_SHA256="$(sha256sum <"$dist/forged.tar.gz" | head -c 64)" "$install"
expect "and leaves its mark" 0 "" test -e "$work/ran"

git checkout --quiet -b change
expect "a sound change is allowed with no secret, by a pinned release" 0 ALLOWED \
  gitlab_job SANDPROOF_MODE=check "${pinned[@]}" SANDPROOF_RELEASE="$url/$name"
kill "$server_pid"
server_pid=
rm -r sandproof-out

cached=("${no_binary[@]}" SANDPROOF_BUILD_CACHE=.cache)
expect "with no release, the source is built" 0 /bin/sandproof env "${cached[@]}" "$work/origin/ci/scripts/install.sh"
expect "a job with another copy of that source finds the build" 1 "Using the cached build" \
  gitlab_job SANDPROOF_MODE=check SANDPROOF_ARGS=$quick "${cached[@]}"
expect "and proves with it" 0 "" test -s sandproof-out/report.html
expect "it was built once" 0 "" test "$(<"$work/builds")" = built
expect "the cache does not make the checkout dirty" 0 "" test -z "$(git status --porcelain .cache)"
before=$(ci/scripts/install.sh key)
touch new.rs
expect "other source has another cache key" 0 "" test "$(ci/scripts/install.sh key)" != "$before"
git add --force .cache
expect "a change cannot bring a cached binary of its own" 2 "came with the checkout" env "${cached[@]}" "$install"
git rm --quiet -r --force .cache && rm new.rs

expect "a base that is not authentic does not fail the gate" 0 ALLOWED env SANDPROOF_BASE="$work/forged.json" "$gate" check
expect "the job summary says why it has no diff" 0 "" grep -F "    not authentic" "$work/summary"
expect "a missing base is no error" 1 DENIED env SANDPROOF_BASE="$work/absent" SANDPROOF_ARGS=$quick "$gate" check
expect "the job summary says that it is missing" 0 "" grep -F "no attestation of the trusted branch" "$work/summary"
if available docker info; then
  expect "the example docker run line is allowed" 0 ALLOWED \
    env SANDPROOF_POLICY=gate/docker-run.toml SANDPROOF_ARGS="$(<gate/docker-run.args)" "$gate" check
fi
expect "the reference sandbox does not pass for that line" 1 "another target was tested" \
  env SANDPROOF_POLICY=gate/docker-run.toml SANDPROOF_ARGS=$quick "$gate" check

printf '[limits]\nmemory = "512MiB"\n' | tee sandproof.toml gate/reference.toml gate/new.toml >/dev/null
git add sandproof.toml gate && git commit --quiet --message "Loosen the limit, and the policy with it"
expect "a change cannot loosen its own policy" 1 "memory limit of 512 MiB is looser" \
  env SANDPROOF_BASE="$work/base.json" SANDPROOF_ARGS=$quick "$gate" check
expect "the job summary has the diff" 0 "" grep -F "was 256 MiB; now 512 MiB" "$work/summary"
expect "the job summary has the reason" 0 "" grep -F "    - the memory limit" "$work/summary"
expect "a change cannot bring a policy of its own" 2 "not on the trusted branch" env SANDPROOF_POLICY=gate/new.toml "$gate" check

# A stand-in for `gh` lists artifacts, of which only run 2 has the trusted branch's last one.
if available jq --version; then
  cat >"$work/bin/gh" <<'END'
#!/usr/bin/env bash
if [[ $1 != api ]]; then exec echo "gh $*"; fi
jq -n '{artifacts: [[1, "main", 7], [2, "main", 7], [3, "main", 7], [4, "main", 8], [5, "change", 7], [6, "main", 7]] | map({
  expired: (.[0] == 3), created_at: "2026-01-0\(.[0])T00:00:00Z",
  workflow_run: {id: .[0], head_branch: .[1], head_repository_id: .[2], repository_id: 7}})}'
END
  chmod +x "$work/bin/gh"
  base=(env PATH="$work/bin:$PATH" GITHUB_REPOSITORY=o/r GITHUB_RUN_ID=6 "$ci/scripts/base.sh" sandproof)
  expect "the base is no fork's, no other branch's and not this run's" 0 "gh run download 2 " "${base[@]}" main "$work/base"
  expect "a branch with no artifact has no base" 0 "no artifact to compare" "${base[@]}" new "$work/base"
fi
