#!/bin/bash
# Stands in for git in a sandboxed command, and makes it pass over the files that a rule hides.
#
# Git runs on a copy of the index in which those files have the skip-worktree mark. The copy then replaces the index,
# without the marks and under git's own lock, so the real index is never marked.
#
# What a person has changed in a protected file is passed over in the same way by the commands that would take it back.
#
# Beside this script are `top`, a link to the work tree, and lists whose entries end in a NUL: its `hidden` and
# `protected` paths, and `ignored`, the patterns that `git clean` and `git stash` must spare.
#
# A checkout succeeds even if it cannot replace a read-only file, and a commit would then put the old content on the new
# branch. So git's complaints are kept in `left`, and nothing is committed after one. A refused stash is noted there too.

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
if [[ ${1-} =~ ^(add|commit)$ ]] && grep -qF ': unable to unlink ' "$here/left"; then
  echo "git $1 was not run, because the checkout has left read-only files behind; run it in a new command" >&2
  exit 1
fi
if [[ ${1-} =~ ^(add|am|apply|checkout|cherry-pick|clean|commit|merge|mv|pull|rebase|reset|restore|revert|rm|stash|switch)$ &&
  ! ${2-} =~ ^(list|show)$ ]] && grep -m 1 '^git stash was not run' "$here/left" >&2; then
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
  [[ " $*" =~ \ -[a-z]*X ]] && ignored=("${ignored[@]/#/!}") && ignored+=("${ignored[@]/%//**}")
  exec git "${options[@]}" clean "${ignored[@]/#/--exclude=}" "${@:2}"
fi

plumbing() {
  git -C "$top" --literal-pathspecs -c core.hooksPath=/dev/null "$@"
}

mapfile -d '' protected < "$here/protected"

# Lists with this git command the protected files alone.
protected_in() {
  ((${#protected[@]} == 0)) || plumbing "$@" -- "${protected[@]}" 2> /dev/null
}

# Refuses the stash if $1 names a file. The rest of the shell command may rely on that stash, so later git commands that
# write are refused too.
refuse_stash_of() {
  [[ -z $1 ]] && return
  echo "git stash was not run, because it would touch the user's work in ${1%%$'\n'*}, which is protected" |
    tee -a "$here/left" >&2
  exit 1
}

if [[ $1 == stash && ${2-} =~ ^(apply|branch|clear|drop|pop)$ ]]; then
  entries=('stash@{0}')
  for word in "${@:3}"; do
    [[ $word =~ ^((refs/)?stash@\{)?([0-9]+)\}?$ ]] && entries=("stash@{${BASH_REMATCH[3]}}")
  done
  [[ $2 == clear ]] && mapfile -t entries < <(plumbing stash list --format=%H)
  for entry in "${entries[@]}"; do
    refuse_stash_of "$(protected_in diff --name-only "$entry^" "$entry")"
    refuse_stash_of "$(protected_in ls-tree -r --name-only "$entry^3")"
  done
elif [[ $1 == stash && ${2-} =~ ^(|push|save|-.*)$ && -z ${BOWLINE_IN_STASH-} ]] && excludes=$(mktemp); then
  own=$(plumbing config --path core.excludesFile || echo "${XDG_CONFIG_HOME:-$HOME/.config}/git/ignore")
  { cat "$own" 2> /dev/null; echo; tr '\0' '\n' < "$here/ignored"; } > "$excludes"
  untracked=no
  flags=' '
  for word in "${@:2}"; do
    [[ $word == -- ]] && break
    [[ $word == -* && $word != *' '* ]] && flags+="$word "
  done
  if [[ $flags =~ \ (-[kqu]*a|--all) ]]; then
    refuse_stash_of "$(protected_in ls-files --others)"
  elif [[ $flags =~ \ (-[kq]*u|--include-untracked) ]]; then
    # A line of .gitignore outranks the patterns.
    refuse_stash_of "$(protected_in -c "core.excludesFile=$excludes" ls-files --others --exclude-standard)"
    untracked=normal
  fi
  stashes=$(plumbing stash list)
  BOWLINE_IN_STASH=1 "$0" -c "core.excludesFile=$excludes" "${arguments[@]}"
  status=$?
  rm -f "$excludes"
  # Plain git would have made a stash. Without one, the pop that follows would take an older one of the person's.
  if [[ $status == 0 && $(plumbing stash list) == "$stashes" &&
    -n $(protected_in --no-optional-locks status --porcelain "--untracked-files=$untracked") ]]; then
    note='empty, because only protected files have changed'
    of_index=$(plumbing commit-tree -p HEAD -m "$note" 'HEAD^{tree}') &&
      plumbing stash store -m "$note" "$(plumbing commit-tree -p HEAD -p "$of_index" -m "$note" 'HEAD^{tree}')" &&
      echo 'An empty stash was made, because only protected files have changed. Pop it as usual.'
  fi
  exit "$status"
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
if [[ $1 =~ ^(checkout|merge|pull|rebase|reset|restore|stash)$ ]]; then
  # A conflict comes from a merge, and a staged change may too. So git sees conflicts, and every command but stash sees
  # changes that are only staged.
  mapfile -d '' -O "${#hidden[@]}" hidden < <(
    protected_in --no-optional-locks status --porcelain --no-renames --untracked-files=no -z |
      while IFS= read -rd '' entry; do
        [[ $entry =~ ^(.U|U.|AA|DD) || ($1 != stash && $entry == ?\ *) ]] || printf '%s\0' "${entry:3}"
      done
  )
fi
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
