#!/usr/bin/env bash
# Has real clients finish a scripted conversation through the proxy, with a fold and a hidden recall in it.
#
#   scripts/clients/run.sh [FILTER]
#
# Needs Linux, Node 22, Python 3, unshare and ip. The clients are installed in a temporary folder, or kept
# in $BOWLINE_CLIENTS, and run with a throwaway home, a dummy key and no network but loopback.
set -euo pipefail
cd "$(dirname "$0")/../.."

node -e 'process.exit(parseInt(process.versions.node) < 22 ? 1 : 0)' || {
  echo "pi needs Node 22 or later" >&2
  exit 1
}
# shellcheck source=scripts/clients/common.sh
source scripts/clients/common.sh

[[ -d $BOWLINE_CLIENTS/npm/node_modules/.bin ]] || npm install --prefix "$BOWLINE_CLIENTS/npm" --no-audit --no-fund \
  @openai/codex @anthropic-ai/claude-code opencode-ai @earendil-works/pi-coding-agent
[[ -d $BOWLINE_CLIENTS/venv ]] || python3 -m venv "$BOWLINE_CLIENTS/venv"
"$BOWLINE_CLIENTS/venv/bin/pip" install --quiet --disable-pip-version-check -r scripts/clients/requirements.txt

export BOWLINE_CLIENTS_PATH
BOWLINE_CLIENTS_PATH=$BOWLINE_CLIENTS/npm/node_modules/.bin:$BOWLINE_CLIENTS/venv/bin:$(dirname "$(command -v node)")

run_offline "real_clients::${1:-}"
