#!/usr/bin/env bash
# Makes the archive and the Debian package of a built program, and lists all in FOLDER with checksums.
# Usage: release/pack.sh PROGRAM TARGET FOLDER
set -euo pipefail
umask 022
program=$1 target=$2 out=$3
source=$(dirname "$0")/..

case $target in
  x86_64-unknown-linux-gnu) architecture=amd64 ;;
  aarch64-unknown-linux-gnu) architecture=arm64 ;;
  *) echo "pack.sh: there is no package for $target" >&2 && exit 1 ;;
esac
version=$(sed -n 's/^version = "\(.*\)"$/\1/p' "$source/Cargo.toml")
# The newest glibc whose symbols it uses, which is the oldest that it runs on.
glibc=$(grep -aoE 'GLIBC_2\.[0-9]+' "$program" | sort -uV | tail -1)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$out"
# An archive's name has no version, so one of an older release would be listed as part of this one.
for package in "$out"/hansa_*.deb; do
  [[ ! -e $package || $package == */hansa_"$version"_* ]] || { echo "pack.sh: $out holds another release; empty it" >&2 && exit 1; }
done

install -D "$program" "$stage/hansa/hansa"
install -m 644 "$source/LICENSE" "$source/README.md" "$stage/hansa"
tar -czf "$out/hansa-$target.tar.gz" -C "$stage" --owner=0 --group=0 --sort=name hansa

install -D "$program" "$stage/deb/usr/bin/hansa"
install -D -m 644 "$source/LICENSE" "$stage/deb/usr/share/doc/hansa/copyright"
install -D -m 644 /dev/stdin "$stage/deb/DEBIAN/control" <<CONTROL
Package: hansa
Version: $version
Architecture: $architecture
Maintainer: ${DEBFULLNAME:-Hansa}${DEBEMAIL:+ <$DEBEMAIL>}
Installed-Size: $(du -sk "$stage/deb/usr" | cut -f1)
Depends: libc6 (>= ${glibc#GLIBC_}), libgcc-s1, ca-certificates
Recommends: bubblewrap, git
Section: net
Priority: optional
Description: peer-to-peer node for AI agents
 Lets a few friends pool their AI hosts, with a signed account of the work.
CONTROL
dpkg-deb --root-owner-group -Zgzip --build "$stage/deb" "$out/hansa_${version}_$architecture.deb" >/dev/null

install "$source/release/install.sh" "$out"
(cd "$out" && sha256sum -- hansa-*.tar.gz hansa_*.deb install.sh >SHA256SUMS)
