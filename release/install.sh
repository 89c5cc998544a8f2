#!/bin/sh
# Installs a release of Hansa, with no compiler and without root.
# Usage: install.sh RELEASE [FOLDER]. RELEASE is the URL or the folder that holds SHA256SUMS.
set -eu

fail() {
  echo "install.sh: $*" >&2
  exit 1
}

fetch() {
  case $release in
    *://*) curl --fail --silent --show-error --location --proto-redir =https --output "$stage/$1" "${release%/}/$1" ;;
    *) cp "$release/$1" "$stage/$1" ;;
  esac || fail "$1 cannot be had from $release"
}

case ${1:--} in
  -*) fail "usage: install.sh RELEASE [FOLDER], where RELEASE is the URL or the folder that holds SHA256SUMS" ;;
esac
release=$1
folder=${2:-$HOME/.local/bin}
case "$(uname -s) $(uname -m)" in
  "Linux x86_64") archive=hansa-x86_64-unknown-linux-gnu.tar.gz ;;
  "Linux aarch64") archive=hansa-aarch64-unknown-linux-gnu.tar.gz ;;
  *) fail "there is no archive for $(uname -s) on $(uname -m); build it with cargo instead" ;;
esac

# Within the folder, so that the last step is a rename, which a running host does not mind.
mkdir -p -- "$folder"
folder=$(CDPATH='' cd -- "$folder" && pwd)
[ ! -d "$folder/hansa" ] || fail "$folder/hansa is a folder; name another place for the program"
stage=$(mktemp -d "$folder/.hansa.XXXXXX")
trap 'rm -rf "$stage"' EXIT
trap 'exit 1' HUP INT TERM
fetch SHA256SUMS
fetch "$archive"
(cd "$stage" && grep -F " $archive" SHA256SUMS | sha256sum --check --status) ||
  fail "$archive does not have the checksum in SHA256SUMS; nothing was changed"
tar -xzf "$stage/$archive" -C "$stage" hansa/hansa
version=$("$stage/hansa/hansa" --version) || fail "the program does not run on this system; nothing was changed"
mv -f "$stage/hansa/hansa" "$folder/hansa"

echo "installed $version as $folder/hansa"
if ! found=$(command -v hansa); then
  echo "add $folder to your PATH" >&2
elif ! cmp -s "$found" "$folder/hansa"; then
  echo "the command hansa still runs $found; remove that, or put $folder before it in your PATH" >&2
fi
