#!/usr/bin/env bash
# The one step of the GitHub Action in action.yml. It takes its inputs from INPUT_* variables.
set -euo pipefail

mode=${INPUT_MODE:-verify}
case $mode in
  verify) misplaced=${INPUT_PROMPT:-}${INPUT_TASK:-} ;;
  run) misplaced=${INPUT_COMMAND:-} ;;
  *) misplaced=yes ;;
esac
if [[ -n $misplaced ]]; then
  echo "::error::mode must be verify, which takes a command, or run, which takes a prompt or a task"
  exit 2
fi

if ! command -v bowline >/dev/null; then
  cargo install --locked --path "$GITHUB_ACTION_PATH/crates/bowline" --root "$RUNNER_TEMP/bowline"
  PATH=$RUNNER_TEMP/bowline/bin:$PATH
  echo "$RUNNER_TEMP/bowline/bin" >>"$GITHUB_PATH"
fi

reports=$(mktemp -d "$RUNNER_TEMP/bowline-report.XXXXXX")
args=("$mode" --report "$reports/report.md" --junit "$reports/junit.xml")

# Adds each line of $2 that is not blank as one argument, behind the prefix $1.
add_lines() {
  local line
  while IFS=$' \t\r' read -r line; do
    line=${line%$'\r'}
    [[ -z $line ]] || args+=("$1$line")
  done <<<"$2"
}
add_lines --expect= "${INPUT_EXPECT:-}"
add_lines --check= "${INPUT_CHECK:-}"
add_lines --contracts= "${INPUT_CONTRACTS:-}"
add_lines --task= "${INPUT_TASK:-}"
add_lines --model= "${INPUT_MODEL:-}"
add_lines "" "${INPUT_ARGS:-}"
[[ -z ${INPUT_PROMPT:-} ]] || args+=(-- "$INPUT_PROMPT")
[[ -z ${INPUT_COMMAND:-} ]] || args+=(-- bash -eo pipefail -c "$INPUT_COMMAND")

# What an agent prints must not pass for a command to the runner.
token=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
echo "::stop-commands::$token"
status=0
bowline "${args[@]}" </dev/null 2>&1 || status=$?
printf '\n::%s::\n' "$token"

if [[ -f $reports/report.md ]]; then
  cat "$reports/report.md" >>"$GITHUB_STEP_SUMMARY"
else
  echo "# ❌ Not run: Bowline exited with status $status, and the step's log says why" >>"$GITHUB_STEP_SUMMARY"
fi
printf 'exit-code=%s\nreport=%s\njunit=%s\n' "$status" "$reports/report.md" "$reports/junit.xml" >>"$GITHUB_OUTPUT"
exit "$status"
