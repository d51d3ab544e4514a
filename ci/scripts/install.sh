#!/usr/bin/env bash
# Prints the path of a sandproof binary, from the first of these that is set:
#
#   SANDPROOF_BIN          a binary
#   SANDPROOF_RELEASE      the URL or path of a release archive, whose checksum is SANDPROOF_SHA256
#   SANDPROOF_BUILD_CACHE  a folder in which a build of this script's checkout is found, or else kept
#
# With none, it builds each time. `install.sh key` prints the name that the build has in the cache.
set -euo pipefail

# Neither a download nor a build script needs a secret.
unset SANDPROOF_SIGNING_KEY SANDPROOF_TOKEN
source=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")

# No message repeats a setting: a URL may hold a token, and a new line may be a command to the runner.
fail() {
  echo "error: $*" >&2
  exit 2
}

# The source's text, since an action's checkout has no commit, and what the binary is linked for.
key() {
  local digest
  digest=$(cd "$source" && find . \( -path ./.git -o -path ./target \) -prune -o -type f -print0 |
    LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum)
  echo "sandproof-$(uname -m)-$(getconf GNU_LIBC_VERSION | tr ' ' -)-${digest:0:32}"
}

take_release() {
  local archive=$root/archive wanted=${SANDPROOF_SHA256:-} found
  [[ ${SANDPROOF_RELEASE:-} ]] || fail "a checksum is set, but no release archive"
  [[ $wanted =~ ^[[:xdigit:]]{64}$ ]] || fail "a release needs its SHA-256 checksum: 64 hex digits from SHA256SUMS"
  case $SANDPROOF_RELEASE in
    http://* | https://*)
      curl --disable --silent --show-error --fail --location --globoff --retry 3 --max-time 300 \
        --output "$archive" --url "$SANDPROOF_RELEASE" || fail "cannot download the release archive"
      ;;
    *)
      [[ -f $SANDPROOF_RELEASE ]] || fail "the release archive is neither an http(s) URL nor a file"
      cp -- "$SANDPROOF_RELEASE" "$archive"
      ;;
  esac
  found=$(sha256sum <"$archive")
  found=${found:0:64}
  [[ $found == "${wanted,,}" ]] || fail "the release archive is refused: its checksum is $found, and not the pinned $wanted"
  tar --extract --gzip --file "$archive" --directory "$root" --no-same-owner --strip-components=1 \
    --wildcards '*/bin/sandproof' || fail "that archive is not a sandproof release"
  rm "$archive"
  "$binary" --version >&2 || fail "that release does not run here; take the one for $(uname -m), or build from source"
}

# From the tool's own folder, so that cargo does not read the settings of the project under test.
build() { env --chdir="$source" cargo install --locked --path harness/cli --root "$root" >&2; }

build_once() {
  local cache=$SANDPROOF_BUILD_CACHE kept
  # GitLab's cache lies in the checkout, where a change under review could put a binary of its own.
  if [[ -L $cache || $(git --literal-pathspecs ls-files -- "$cache" 2>/dev/null) ]]; then
    fail "the build cache came with the checkout; remove it from the repository"
  fi
  kept=$cache/$(key)
  if [[ -f $kept ]]; then
    echo "Using the cached build." >&2
    install -D -- "$kept" "$binary"
    return
  fi
  build
  install -D -- "$binary" "$kept.$$"
  mv -- "$kept.$$" "$kept"
  # Or the commit would be attested as dirty.
  echo '*' >"$cache/.gitignore"
}

if [[ ${1:-} == key ]]; then
  key
elif [[ ${SANDPROOF_BIN:-} ]]; then
  [[ $SANDPROOF_BIN != *[$'\r\n']* ]] || fail "the binary's path has more than one line"
  echo "$SANDPROOF_BIN"
else
  root=$(mktemp -d)
  binary=$root/bin/sandproof
  trap 'rm -rf "$root"' EXIT
  if [[ ${SANDPROOF_RELEASE:-}${SANDPROOF_SHA256:-} ]]; then
    take_release
  elif [[ ${SANDPROOF_BUILD_CACHE:-} ]]; then
    build_once
  else
    build
  fi
  # The sandbox's user has to reach the binary.
  chmod 755 "$root" "$root/bin" "$binary"
  trap - EXIT
  echo "$binary"
fi
