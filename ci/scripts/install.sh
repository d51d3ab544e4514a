#!/usr/bin/env bash
# Prints the path of a sandproof binary: SANDPROOF_BIN if that is set, else one built from the
# checkout that holds this script.
set -euo pipefail

if [[ ${SANDPROOF_BIN:-} ]]; then
  echo "$SANDPROOF_BIN"
  exit
fi

# Build scripts need no secret, and cargo must not read the settings of the project under test.
unset SANDPROOF_SIGNING_KEY SANDPROOF_TOKEN
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
root=$(mktemp -d)
# The sandbox's user has to reach the binary.
chmod 755 "$root"
cargo install --locked --path harness/cli --root "$root" >&2
echo "$root/bin/sandproof"
