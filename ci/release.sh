#!/usr/bin/env bash
# Makes sandproof's own release. See docs/guide-release.md.
#
#   release.sh build DIST                     builds for x86_64 and aarch64, and packs both
#   release.sh pack DIST BINARY...            writes an archive of each binary, and SHA256SUMS
#   release.sh attest DIST POLICY [ARG...]    has this machine's archive prove itself, and verifies that
#
# The first binary must run here, to write the completions and the manual. ARGs go to `prove`.
set -euo pipefail

# From here on, no child has the key unless it is handed over by name.
key=${SANDPROOF_SIGNING_KEY:-}
export -n key
unset SANDPROOF_SIGNING_KEY

source=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
umask 022
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

fail() {
  echo "error: $*" >&2
  exit 2
}

build() {
  local arch target binaries=()
  for arch in x86_64 aarch64; do
    target=$arch-unknown-linux-gnu
    env --chdir="$source" cargo build --release --locked --target "$target" --target-dir target \
      --config "target.$target.linker='$arch-linux-gnu-gcc'"
    if [[ $arch == "$(uname -m)" ]]; then
      binaries=("$source/target/$target/release/sandproof" "${binaries[@]}")
    else
      binaries+=("$source/target/$target/release/sandproof")
    fi
  done
  pack "${binaries[@]}"
}

# By the ELF header's machine field.
arch_of() {
  case $(od -An -tx1 -j18 -N2 -- "$1") in
    ' 3e 00') echo x86_64 ;;
    ' b7 00') echo aarch64 ;;
    *) fail "a binary is for neither x86-64 nor aarch64" ;;
  esac
}

pack() {
  local native version binary name archives=() tree=$work/tree
  native=$(realpath -- "$1")
  version=$("$native" --version)
  mkdir -p -- "$dist" "$tree"/{bin,share/{bash-completion/completions,fish/vendor_completions.d,zsh/site-functions,doc/sandproof}}
  "$native" completions bash >"$tree/share/bash-completion/completions/sandproof"
  "$native" completions fish >"$tree/share/fish/vendor_completions.d/sandproof.fish"
  "$native" completions zsh >"$tree/share/zsh/site-functions/_sandproof"
  "$native" man --out "$tree/share/man/man1"
  install -m 644 "$source"/{README.md,LICENSE-*} "$tree/share/doc/sandproof"
  for binary; do
    name=sandproof-${version#* }-$(arch_of "$binary")-linux
    install -- "$binary" "$tree/bin/sandproof"
    # No dates or owners, so that the same binary gives the same archive. No folders, so that unpacking
    # it over ~/.local leaves their modes alone.
    (cd "$tree" && find bin share -type f | LC_ALL=C sort |
      tar --create --files-from - --transform "s|^|$name/|" --mtime=2000-01-01T00:00Z --owner=0 --group=0 --numeric-owner) |
      gzip --no-name >"$dist/$name.tar.gz"
    archives+=("$name.tar.gz")
  done
  (cd "$dist" && sha256sum -- "${archives[@]}" | tee SHA256SUMS)
}

# The binary is taken out of the archive as a pipeline would take it, so what is proved is what ships.
attest() {
  local policy=$1 sum name archive sandproof commit
  [[ $key ]] || fail "set SANDPROOF_SIGNING_KEY to the PEM text of the signing key"
  read -r sum name < <(grep -- "-$(uname -m)-linux.tar.gz\$" "$dist/SHA256SUMS") || fail "no archive is for this machine"
  archive=$dist/$name
  commit=$(git rev-parse HEAD)
  chmod 755 "$work"
  sandproof=$(SANDPROOF_BIN='' SANDPROOF_RELEASE=$archive SANDPROOF_SHA256=$sum TMPDIR=$work "$source/ci/scripts/install.sh")
  SANDPROOF_SIGNING_KEY=$key "$sandproof" prove "${@:2}" --subject "$archive" --out "$work/out"
  "$sandproof" verify "$work/out/attestation.dsse.json" --policy="$policy" --commit "$commit" --subject "$archive"
  cp "$work/out/attestation.dsse.json" "${archive%.tar.gz}.dsse.json"
  cp "$work/out/report.html" "${archive%.tar.gz}.html"
}

[[ ${1:-}:$# == build:2 || (${1:-} =~ ^(pack|attest)$ && $# -ge 3) ]] ||
  fail "usage: release.sh build DIST | pack DIST BINARY... | attest DIST POLICY [ARG...]"
dist=$(realpath -m -- "$2")
"$1" "${@:3}"
