#!/usr/bin/env bash
# Installs what build.sh made in an empty folder, and tests it there with no Rust on the PATH.
set -euo pipefail
cd "$(dirname "$0")"
repository=$(realpath ..)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -R python/tests typescript/test replies.json "$work"
cd "$work"

manual_example() {
  sed -n "/^\`\`\`$1\$/,/^\`\`\`\$/{/^\`/!p;}" "$repository/docs/reference/clients.md"
}

mkdir home programs
ln -s "$(command -v node)" programs
in_clean_environment() {
  env -i HOME="$work/home" PATH="$work/programs:/usr/bin:/bin" python3 "$repository/examples/tasks/scripted_model.py" "$@"
}

python3 -m venv venv
venv/bin/pip install --quiet --disable-pip-version-check "$repository"/target/packages/*.whl pytest
in_clean_environment venv/bin/bowline demo >demo.log 2>&1 || { cat demo.log && false; }
in_clean_environment venv/bin/pytest --quiet -W error tests
manual_example python >example.py
[[ $(in_clean_environment venv/bin/python example.py) == 20 ]]

echo '{"type": "module"}' >package.json
npm install --no-audit --no-fund --loglevel error "$repository"/target/packages/*.tgz zod@4 @types/node@20
in_clean_environment node_modules/.bin/bowline demo >demo.log 2>&1 || { cat demo.log && false; }
manual_example typescript >test/example.ts
"$repository/packages/typescript/node_modules/.bin/tsc" --strict --target es2022 --module nodenext --types node test/*.ts
in_clean_environment node --test --test-reporter=dot test/*.test.js
[[ $(in_clean_environment node test/example.js) == 20 ]]
