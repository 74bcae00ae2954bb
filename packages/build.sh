#!/usr/bin/env bash
# Builds the wheel and the npm package for this machine in target/packages. The argument is the binary to put in them.
set -euo pipefail
binary=$(realpath "${1:?give the binary, as in target/release/bowline}")
cd "$(dirname "$0")"
./generate.sh

target=$(realpath ../target)
version=$("$binary" --version)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
rm -rf "$target/packages"
mkdir -p "$target/packages" "$stage"/{python,typescript}/bin
CARGO_TERM_QUIET=true ../scripts/licences.py --notices >"$stage/THIRD-PARTY-NOTICES"
for language in python typescript; do
  cp "$binary" "$stage/$language/bin/bowline"
  cp ../LICENSE "$stage/THIRD-PARTY-NOTICES" "$stage/$language"
done

cp -R python/{src,pyproject.toml,hatch_build.py} "$stage/python"
(cd "$stage/python" && VERSION=${version#bowline } "$target/package-tools/bin/hatchling" build -t wheel -d "$target/packages")

typescript/node_modules/.bin/tsc --project typescript --outDir "$stage/typescript/dist"
cp typescript/package.json "$stage/typescript"
cd "$stage/typescript"
platform=$(node -p process.platform) arch=$(node -p process.arch)
npm pkg set "version=${version#bowline }" "os[0]=$platform" "cpu[0]=$arch"
npm pkg delete devDependencies
package=$target/packages/bowline-${version#bowline }-$platform-$arch.tgz
mv "$(npm pack --loglevel error)" "$package"
echo "$package"
