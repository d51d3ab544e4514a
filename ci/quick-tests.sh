#!/usr/bin/env bash
# The tests that need neither root nor an engine, and start no sandbox. Arguments go to `cargo test`.
set -euo pipefail
cd "$(dirname "$0")/.."
exec cargo test --workspace --lib --bins --test language --test layout --test library --test properties --test usage "$@"
