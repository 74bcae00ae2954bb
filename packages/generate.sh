#!/usr/bin/env bash
# Installs the tools that build the two packages, and generates their types.
set -euo pipefail
cd "$(dirname "$0")"

tools=../target/package-tools
[[ -x $tools/bin/pip ]] || python3 -m venv "$tools"
"$tools/bin/pip" install --quiet --disable-pip-version-check -r requirements.txt
npm install --prefix typescript --no-package-lock --no-audit --no-fund --loglevel error

python3 schema.py >"$tools/schema.json"
"$tools/bin/datamodel-codegen" --input "$tools/schema.json" --input-file-type jsonschema --skip-root-model \
  --output python/src/bowline/types.py --output-model-type pydantic_v2.BaseModel --target-python-version 3.10 \
  --snake-case-field --allow-population-by-field-name --use-annotated --use-type-alias --enum-field-as-literal all \
  --use-field-description --strict-nullable --disable-timestamp --formatters builtin
typescript/node_modules/.bin/json2ts --unreachableDefinitions --no-additionalProperties \
  <"$tools/schema.json" >typescript/src/types.ts
