#!/usr/bin/env bash
# Sends generated requests to a gateway of its own, and checks the answers against docs/openapi.json.
# The first argument is the binary, and further ones go to schemathesis, which must be on the PATH.
set -euo pipefail
binary=$(realpath "${1:?give the binary, as in target/debug/bowline}")
repository=$(realpath "$(dirname "$0")/..")
work=$(mktemp -d)
cd "$work"
mkdir home root
echo '{"": ["Done."]}' >replies.json
token=a-token-for-this-test-only
url=http://127.0.0.1:17420

env -i HOME="$work/home" PATH=/usr/bin:/bin BOWLINE_TOKEN=$token \
  python3 "$repository/examples/tasks/scripted_model.py" "$binary" serve --root root --listen "${url#http://}" 2>server.log &
server=$!
trap 'pkill -P "$server"; wait; rm -rf "$work"' EXIT
curl --silent --retry 20 --retry-connrefused --retry-delay 1 --output /dev/null "$url/healthz"

# Event streams and the WebSocket never end.
schemathesis run "$repository/docs/openapi.json" --url "$url" --header "Authorization: Bearer $token" \
  --exclude-path-regex '/events$|^/acp$' --seed 1 --max-examples 30 \
  --checks not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance "${@:2}"
