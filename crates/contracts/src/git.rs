//! The git commands that judging and `--branch` need.
//!
//! They run in the session's shell, like checks, because git runs filters and other programs that the model may have
//! changed. Names reach them as variables or as input, never as part of the command.

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use bowline_core::{Branch, CheckMode, ContractError, Shell, ShellCommand, ShellExit};
use bowline_workspace::{Baseline, FileChange, State};
use tokio_util::sync::CancellationToken;

const TIMEOUT: Duration = Duration::from_secs(300);
/// How many objects are looked up at a time. A shell keeps only so much output.
const IDS_PER_COMMAND: usize = 400;

const PRELUDE: &str = r#"
set -eo pipefail
export GIT_OPTIONAL_LOCKS=0 GIT_LITERAL_PATHSPECS=1
git() { command git -c core.hooksPath=/dev/null -c core.fsmonitor=false -c core.quotePath=false "$@"; }
fail() { echo "$1"; exit 1; }
"#;

const CHECK_START: &str = r#"
folder=$(git rev-parse --git-common-dir 2>/dev/null) || fail "the workspace is not in a git repository"
test -w "$folder/objects" || fail "commands cannot write to this repository; allow it with --allow-write $(cd "$folder" && pwd)"
git check-ref-format "refs/heads/$BRANCH" && [[ $BRANCH != -* && $BRANCH != HEAD ]] || fail "git does not allow this name"
if git show-ref --quiet "refs/heads/$BRANCH" && [ "$(git symbolic-ref -q HEAD)" != "refs/heads/$BRANCH" ]; then
    fail "that branch exists; switch to it, or choose another name"
fi
dirty=$(git status --porcelain --untracked-files=normal | sed -n '1,5s/^...//p')
[ -z "$dirty" ] || fail "commit or stash these changes first: ${dirty//$'\n'/, }"
git rev-parse --quiet --verify HEAD || true
"#;

/// The tree is built in an index of its own, so whatever the model has staged or committed plays no part.
const COMMIT: &str = r#"
tip=$(git rev-parse --quiet --verify "refs/heads/$BRANCH" || true)
[[ -z $tip || $tip == "$BASE" || $tip == "$OWN_TIP" ]] || fail "someone else committed to $BRANCH while the turn ran"
base=${BASE:-$(git hash-object -w -t tree /dev/null)}
export GIT_INDEX_FILE=$(mktemp -d)/index
git read-tree "$base"
git add --all -- . 2>/dev/null
[ -z "$HAS_CACHES" ] || git reset --quiet --pathspec-from-file=- --pathspec-file-nul "$base"
tree=$(git write-tree)
unset GIT_INDEX_FILE
if ! git -c user.useConfigOnly=true var GIT_AUTHOR_IDENT >/dev/null 2>&1; then
    export GIT_{AUTHOR,COMMITTER}_NAME=Bowline GIT_{AUTHOR,COMMITTER}_EMAIL=bowline@example.invalid
fi
commit=$(git commit-tree --no-gpg-sign -m "$MESSAGE" ${BASE:+-p "$BASE"} "$tree")
git update-ref "refs/heads/$BRANCH" "$commit" "$tip"
git symbolic-ref HEAD "refs/heads/$BRANCH"
git reset --quiet -- .
echo "$commit"
"#;

/// An object that nothing refers to does not count, because git deletes such objects in time.
const FIND_OBJECTS: &str = r#"
ids=$(cat)
git rev-list --all --indexed-objects --objects --no-object-names | { grep -xF -- "$ids" || true; }
"#;

/// Runs a script, and returns what it printed. The error is its output, or why it did not start.
async fn run(
    script: &str,
    env: &[(&str, &str)],
    stdin: Vec<u8>,
    shell: &dyn Shell,
    cancel: &CancellationToken,
) -> Result<String, String> {
    let command = ShellCommand {
        env: env.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect(),
        stdin,
        check: Some(CheckMode { view: None, sees_hidden: true, may_commit: true }),
        ..ShellCommand::new(format!("{PRELUDE}{script}"), TIMEOUT)
    };
    let output = shell.run(command, cancel).await.map_err(|error| error.to_string())?;
    let text = output.text.trim().to_owned();
    if output.exit == ShellExit::Code(0) { Ok(text) } else { Err(text) }
}

/// Refuses a branch that could not be committed to, or a repository with uncommitted changes.
pub async fn prepare_branch(
    name: &str,
    shell: &dyn Shell,
    cancel: &CancellationToken,
) -> Result<Branch, ContractError> {
    let checked = run(CHECK_START, &[("BRANCH", name)], Vec::new(), shell, cancel).await;
    let output = checked.map_err(|cause| ContractError::Unsupported(format!("--branch {name}: {cause}")))?;
    Ok(Branch { name: name.to_owned(), base: last_id(&output).to_owned() })
}

/// The commit that the turn itself has moved the branch to, unless someone else had moved it before.
fn own_tip(branch: &Branch, baseline: &Baseline) -> Result<String, bowline_workspace::Error> {
    let id = |state: &Option<State>| {
        let content = baseline.content(state.as_ref())?;
        Ok::<_, bowline_workspace::Error>(
            content.map(|content| String::from_utf8_lossy(&content).trim().to_owned()),
        )
    };
    let mut tip = branch.base.clone();
    for change in
        baseline.own_changes(&baseline.git_folder()?.join("refs/heads").join(&branch.name))?.iter().rev()
    {
        if id(&change.before)?.is_none_or(|before| before == tip) {
            tip = id(&change.after)?.unwrap_or(tip);
        }
    }
    Ok(tip)
}

/// Fails if a commit would not hold what was checked. The error says why.
fn ensure_no_new_repository(baseline: &Baseline) -> Result<(), String> {
    let is_new_repository = |change: &&FileChange| {
        change.path.ends_with(".git") && change.before.is_none() && !change.is_installed
    };
    match baseline.changes().iter().find(is_new_repository) {
        Some(change) => {
            Err(format!("{} is a new repository, whose files a commit would lack", change.path.display()))
        }
        None => Ok(()),
    }
}

/// The source files that the turn has added, and that git ignores. The error is git's message.
pub async fn ignored_new_files(
    baseline: &Baseline,
    shell: &dyn Shell,
    cancel: &CancellationToken,
) -> Result<Vec<String>, String> {
    let is_new_source = |change: &&FileChange| {
        change.before.is_none()
            && change.kind().is_some()
            && !change.is_installed
            && crate::reference::is_source(&change.path)
    };
    let added = baseline.changes().iter().filter(is_new_source);
    let stdin: Vec<u8> =
        added.flat_map(|change| [change.path.as_os_str().as_bytes(), b"\0"].concat()).collect();
    if stdin.is_empty() {
        return Ok(Vec::new());
    }
    let script =
        "{ GIT_LITERAL_PATHSPECS=0 git check-ignore -z --stdin 2>/dev/null || true; } | tr '\\0' '\\n'";
    Ok(run(script, &[], stdin, shell, cancel).await?.lines().map(str::to_owned).collect())
}

/// Commits the workspace to the branch and switches to it, and returns the commit's id. Ignored files and the folders in
/// `caches` are left out. The error is git's message.
pub async fn commit(
    branch: &Branch,
    message: &str,
    caches: &[&Path],
    baseline: &Baseline,
    shell: &dyn Shell,
    cancel: &CancellationToken,
) -> Result<String, String> {
    ensure_no_new_repository(baseline)?;
    let own_tip = own_tip(branch, baseline).map_err(|error| error.to_string())?;
    let has_caches = if caches.is_empty() { "" } else { "yes" };
    let env = [
        ("BRANCH", branch.name.as_str()),
        ("BASE", &branch.base),
        ("OWN_TIP", &own_tip),
        ("MESSAGE", message),
        ("HAS_CACHES", has_caches),
    ];
    let stdin = caches.iter().flat_map(|path| [path.as_os_str().as_bytes(), b"\0"].concat()).collect();
    Ok(last_id(&run(COMMIT, &env, stdin, shell, cancel).await?).to_owned())
}

/// The id on the last line, or nothing if there is none. Git's warnings come before it.
fn last_id(output: &str) -> &str {
    output
        .lines()
        .next_back()
        .filter(|line| line.bytes().all(|byte| byte.is_ascii_hexdigit()))
        .unwrap_or_default()
}

/// The files that differ from HEAD, or that git neither tracks nor ignores. The error is git's message.
pub async fn uncommitted_files(
    shell: &dyn Shell,
    cancel: &CancellationToken,
) -> Result<HashSet<String>, String> {
    let script = "git -c core.safecrlf=false diff --relative --name-only --no-renames HEAD; git ls-files --others --exclude-standard";
    Ok(run(script, &[], Vec::new(), shell, cancel).await?.lines().map(str::to_owned).collect())
}

/// Whether the repository's history has any of these paths.
pub async fn has_in_history(paths: &[String], shell: &dyn Shell, cancel: &CancellationToken) -> bool {
    let script = r#"mapfile -d '' paths; [ -n "$(git ls-files -- "${paths[@]}"; git log --all -1 --format=%h -- "${paths[@]}")" ]"#;
    let stdin = paths.iter().flat_map(|path| [path.as_bytes(), b"\0"].concat()).collect();
    run(script, &[], stdin, shell, cancel).await.is_ok()
}

/// Those of the ids that the repository's index or history has. Without a repository, that is none.
pub async fn existing_objects(
    ids: &[&String],
    shell: &dyn Shell,
    cancel: &CancellationToken,
) -> HashSet<String> {
    let mut found = HashSet::new();
    for batch in ids.chunks(IDS_PER_COMMAND) {
        let stdin = batch.iter().flat_map(|id| [id.as_bytes(), b"\n"].concat()).collect();
        match run(FIND_OBJECTS, &[], stdin, shell, cancel).await {
            Ok(output) => found.extend(output.lines().map(str::to_owned)),
            Err(cause) => {
                tracing::debug!(cause, "could not look for deleted files in git");
                break;
            }
        }
    }
    found
}
