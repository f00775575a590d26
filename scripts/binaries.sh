#!/usr/bin/env bash
# Builds `gantry` and `gantry-operator` for this machine, static and stripped, and copies them into a folder,
# with the licences that must go with them.
#
# Usage: scripts/binaries.sh FOLDER [CARGO_OPTION...]
set -euo pipefail

out=$(realpath "${1:?name the folder for the binaries}")
shift
cd "$(dirname "$0")/.."

# With an explicit --target, the flag below spares procedural macros, which cannot be static.
host=$(rustc -vV | sed -n 's/^host: //p')
RUSTFLAGS='-C target-feature=+crt-static' CARGO_PROFILE_RELEASE_STRIP=symbols \
  cargo build --release --target "$host" --target-dir target --package gantry --package gantry-operator "$@"

# Cargo leaves the symbols in a package that has a profile of its own.
install --strip -m 755 "target/$host/release/"{gantry,gantry-operator} "$out"
install -m 644 LICENSE "$out"
python3 scripts/notices.py "$host" >"$out/NOTICES"
