#!/usr/bin/env bash
# Builds the published program and packs it into release/out: see docs/releasing.md.
# Usage: release/build.sh [TARGET...], with this machine's target if none is named.
set -euo pipefail
cd "$(dirname "$0")/.."

export CARGO_PROFILE_DIST_LTO=fat
targets=("$@")
((${#targets[@]})) || targets=("$(rustc --print host-tuple)")
# What packing needs is checked before the long build.
command -v dpkg-deb >/dev/null || { echo "build.sh: install dpkg, which makes the Debian package" >&2 && exit 1; }
for target in "${targets[@]}"; do
  [[ $target =~ ^(x86_64|aarch64)-unknown-linux-gnu$ ]] || { echo "build.sh: there is no release for $target" >&2 && exit 1; }
done

for target in "${targets[@]}"; do
  if [[ $target == aarch64-* ]]; then
    # jemalloc's page size is fixed when it is built. 64 KiB also suits smaller pages, such as a Raspberry Pi 5's.
    export JEMALLOC_SYS_WITH_LG_PAGE=16
  else
    unset JEMALLOC_SYS_WITH_LG_PAGE
  fi
  cargo build --locked --profile dist --target "$target" --bin hansa
  release/pack.sh "${CARGO_TARGET_DIR:-target}/$target/dist/hansa" "$target" release/out
done
