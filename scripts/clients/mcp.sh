#!/usr/bin/env bash
# Uses the MCP reference servers, server-everything and server-filesystem, in scripted turns.
#
#   scripts/clients/mcp.sh [FILTER]
#
# Needs Linux, Node, unshare and ip. The servers are installed in a temporary folder, or kept in
# $BOWLINE_CLIENTS, and run with a throwaway home and no network but loopback.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=scripts/clients/common.sh
source scripts/clients/common.sh

export BOWLINE_MCP_MODULES=$BOWLINE_CLIENTS/mcp/node_modules BOWLINE_NODE
BOWLINE_NODE=$(command -v node)
[[ -d $BOWLINE_MCP_MODULES ]] || npm install --prefix "$BOWLINE_CLIENTS/mcp" --no-audit --no-fund --ignore-scripts \
  @modelcontextprotocol/server-everything @modelcontextprotocol/server-filesystem

run_offline "mcp::reference::${1:-}"
