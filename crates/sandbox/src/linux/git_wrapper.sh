#!/bin/bash
# Stands in for git in a sandboxed command, and makes it pass over the files that a rule hides.
#
# Git runs on a copy of the index in which those files have the skip-worktree mark. The copy then replaces the index,
# without the marks and under git's own lock, so the real index is never marked.
#
# Beside this script are `top`, a link to the work tree, and lists whose entries end in a NUL: its `hidden`, `protected`
# and `unstashable` paths, and `ignored`, the patterns that `git clean` must spare. `stashes` has a line for each stash
# from before the command.
#
# A checkout succeeds even if it cannot replace a read-only file, and a commit would then put the old content on the new
# branch. So git's complaints are kept in `left`, and nothing is committed after one.

here=${0%/*}
PATH=${PATH//"$here:"/}
arguments=("$@")
options=()
while [[ ${1-} == -* ]]; do
  case $1 in
    -C | -c | --config-env | --git-dir | --namespace | --work-tree) options+=("$1") && shift ;;
  esac
  options+=("${1-}")
  shift
done

run_unchanged() {
  exec git "${arguments[@]}"
}

if [[ ${1-} =~ ^(checkout|switch)$ && -z ${BOWLINE_IN_CHECKOUT-} ]] && messages=$(mktemp); then
  BOWLINE_IN_CHECKOUT=1 "$0" "${arguments[@]}" 2> "$messages"
  status=$?
  cat "$messages" >&2
  grep -aF ': unable to unlink ' "$messages" >> "$here/left"
  rm -f "$messages"
  exit "$status"
fi
# The files in the copy of a protected folder are new to the index, and these would take them for changed.
[[ " $* " =~ \ --(abort|keep|merge)\  ]] && git "${options[@]}" update-index -q --refresh > /dev/null 2>&1
if [[ "${1-} ${2-}" =~ ^(add\ |commit\ |stash\ (pop|apply)) && -s $here/left ]]; then
  echo "git $1 was not run, because git could not change a read-only file before; run it in a new command" >&2
  exit 1
fi

case ${1-} in
  describe | diff | status) writes_index=false ;;
  add | checkout | clean | commit | merge | pull | rebase | reset | restore | stash) writes_index=true ;;
  *) run_unchanged ;;
esac
[[ $1 == stash && ${2-} =~ ^(list|show)$ ]] && writes_index=false
# The programs that a rebase runs would take the copy for the index of their own repositories.
[[ $1 == rebase && " $*" =~ \ (-x|--exec) ]] && run_unchanged
[[ -z ${GIT_INDEX_FILE-} ]] || run_unchanged
{ read -r top && read -r git_folder; } < <(git "${options[@]}" rev-parse --show-toplevel --absolute-git-dir 2> /dev/null)
[[ $top -ef $here/top ]] || run_unchanged

if [[ $1 == clean ]]; then
  mapfile -d '' ignored < "$here/ignored"
  # With -X it is the ignored files that are removed.
  [[ " $*" =~ \ -[a-z]*X ]] && ignored=("${ignored[@]/#/!}")
  exec git "${options[@]}" clean "${ignored[@]/#/--exclude=}" "${@:2}"
fi

plumbing() {
  git -C "$top" --literal-pathspecs -c core.hooksPath=/dev/null "$@"
}

# Ends the script if git has named a file.
refuse_stash() {
  [[ -n $1 ]] || return 0
  echo "git stash was not run, because the user has changed ${1%%$'\n'*}, which is protected; $2" | tee -a "$here/left" >&2
  exit 1
}

mapfile -d '' protected < "$here/protected"
mapfile -d '' unstashable < "$here/unstashable"
if [[ $1 == stash && ${2-} =~ ^(|push|save|-.*)$ && " $* " != *" -- "* && ${#unstashable[@]} -gt 0 ]]; then
  # It could not take the change back, and would stop half way.
  refuse_stash "$(plumbing diff --name-only HEAD -- "${unstashable[@]}" 2> /dev/null)" \
    'name the other files, as in git stash push -- FILE…'
elif [[ $1 == stash && ${2-} =~ ^(pop|branch)$ && ${#protected[@]} -gt 0 ]]; then
  # An earlier stash would be dropped, though its change had reached only the folder's copy.
  entry=0
  [[ ${!#} =~ ^(stash@\{)?([0-9]+)\}?$ ]] && entry=${BASH_REMATCH[2]}
  if stash=$(plumbing rev-parse -q --verify "stash@{$entry}") && grep -qxF "$stash" "$here/stashes"; then
    refuse_stash "$(
      plumbing diff --name-only "$stash^" "$stash" -- "${protected[@]}"
      plumbing ls-tree -r --name-only "$stash^3" -- "${protected[@]}" 2> /dev/null
    )" 'leave that stash to them'
  fi
fi

# Prints the hidden files that have this tag in `git ls-files -t`: S with the mark, and H without.
tagged() {
  local entries entry
  mapfile -d '' entries < <(plumbing ls-files -z -t -- "${hidden[@]}")
  wait $! || return
  for entry in "${entries[@]}"; do
    [[ $entry != "$1 "* ]] || printf '%s\0' "${entry:2}"
  done
}

# Undoes in the copy what was done to the entries of hidden files.
restore_entries() {
  local name
  local -A is_marked=()
  tagged S > "$scratch/still-marked" || return
  while IFS= read -rd '' name; do is_marked[$name]=1; done < "$scratch/still-marked"
  while IFS= read -rd '' name; do
    [[ -z ${is_marked[$name]-} ]] || printf '%s\0' "$name"
  done < "$scratch/marked" | plumbing update-index --no-skip-worktree -z --stdin || return
  ((${#staged[@]})) || return 0
  plumbing update-index --force-remove -- "${staged[@]}" &&
    plumbing update-index -z --index-info < "$scratch/staged"
}

index=$git_folder/index
mapfile -d '' hidden < "$here/hidden"
[[ ${#hidden[@]} -gt 0 && -f $index && -n $(plumbing ls-files -- "${hidden[@]}") ]] || run_unchanged
scratch=$(mktemp -d) || run_unchanged
# With a handler, the shell waits for git to end, and then finishes its own work.
is_stopped=false
trap 'is_stopped=true' HUP INT TERM
if $writes_index && ! (set -C && : > "$index.lock") 2> /dev/null; then
  rm -r "$scratch"
  # Git explains why the index cannot be locked.
  run_unchanged
fi
holds_lock=$writes_index
trap '$holds_lock && rm -f "$index.lock"; rm -rf "$scratch"' EXIT

export GIT_INDEX_FILE=$scratch/index
cp -p "$index" "$GIT_INDEX_FILE" || exit
# These commands would take back a change that the person has staged, so they are not shown it.
staged=()
if [[ $1 == stash || ($1 == reset && " $* " == *" --hard "*) ]]; then
  mapfile -d '' staged < <(plumbing diff-index --cached --ita-invisible-in-index --name-only -z HEAD -- "${hidden[@]}")
fi
if ((${#staged[@]})); then
  plumbing ls-files -z --stage -- "${staged[@]}" > "$scratch/staged" || exit
  plumbing reset -q HEAD -- "${staged[@]}" || exit
fi
tagged H > "$scratch/marked" || exit
plumbing update-index --skip-worktree -z --stdin < "$scratch/marked" || exit
$is_stopped && exit 1

git "${arguments[@]}"
status=$?

if $writes_index; then
  trap '' HUP INT TERM
  # Git has handlers of its own, so a signal can still spoil one attempt.
  restore_entries || restore_entries || exit
  cp -p "$GIT_INDEX_FILE" "$index.lock" && mv -f "$index.lock" "$index" || exit
  holds_lock=false
fi
exit "$status"
