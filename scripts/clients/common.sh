# shellcheck shell=bash
# Sourced by the scripts that try Bowline with other people's programs.

if [[ -z ${BOWLINE_CLIENTS:-} ]]; then
  BOWLINE_CLIENTS=$(mktemp -d)
  trap 'rm -rf "$BOWLINE_CLIENTS"' EXIT
fi
BOWLINE_CLIENTS=$(realpath "$BOWLINE_CLIENTS")

# Runs the ignored tests whose names hold $1, with no network but loopback.
run_offline() {
  # shellcheck disable=SC2016 # The inner shell expands it.
  local offline='["unshare", "--map-root-user", "--net", "sh", "-c", "ip link set lo up && exec \"$@\"", "sh"]'
  "${CARGO:-cargo}" test -p bowline --test it --config "target.'cfg(unix)'.runner = $offline" -- \
    --ignored --nocapture --test-threads 1 "$1"
}
