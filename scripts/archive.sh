#!/usr/bin/env bash
# Builds the release's archive for this machine in target/archives, and its packages in target/packages. The argument is
# the tag.
set -euo pipefail
cd "$(dirname "$0")/.."
tag=${1:?give the tag, as in v0.1.0}

cargo build --profile dist --locked --package bowline
version=$(target/dist/bowline --version)
if [[ $version != "bowline ${tag#v}" ]]; then
  echo "the tag is $tag, but this is $version" >&2
  exit 1
fi

name=bowline-$tag-$(rustc --print host-tuple)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$stage/$name" target/archives
cp -R target/dist/bowline LICENSE README.md CHANGELOG.md ARCHITECTURE.md docs deploy "$stage/$name"
scripts/licences.py --notices >"$stage/$name/THIRD-PARTY-NOTICES"
(cd "$stage" && env -i HOME="$stage" PATH=/usr/bin:/bin "$name/bowline" demo)
tar -czf "target/archives/$name.tar.gz" -C "$stage" "$name"
packages/build.sh target/dist/bowline
