//! Asks git, outside the sandbox, about a repository and its settings.

use std::ffi::OsStr;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use crate::paths::follow_links;

/// Git is never looked up in `PATH`, which may lead into the workspace.
const PLACES: [&str; 4] =
    ["/opt/homebrew/bin/git", "/usr/local/bin/git", "/usr/bin/git", "/run/current-system/sw/bin/git"];
/// The variables that say where git finds its settings.
const VARIABLES: [&str; 4] =
    ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM", "GIT_CONFIG_SYSTEM", "XDG_CONFIG_HOME"];
/// These keep git from running a program that the repository names, and from following replaced objects.
const OPTIONS: &str = "--no-replace-objects --literal-pathspecs -c core.fsmonitor=false -c protocol.allow=never \
     -c log.showSignature=false -c safe.directory=*";
const TIME_LIMIT: Duration = Duration::from_secs(10);
const MAX_OUTPUT_BYTES: u64 = 16 << 20;
/// The hooks that git runs on a person's machine. They are protected one by one if their folder holds the project.
const HOOKS: &str = "applypatch-msg commit-msg post-applypatch post-checkout post-commit post-index-change post-merge \
     post-rewrite pre-applypatch pre-auto-gc pre-commit pre-merge-commit pre-push pre-rebase prepare-commit-msg \
     reference-transaction";

/// Git as it runs in one folder.
#[derive(Clone, Debug)]
pub struct HostGit {
    pub(crate) folder: PathBuf,
    home: Option<PathBuf>,
}

/// One line of git's settings.
pub(crate) struct Setting {
    /// `system`, `global`, `local` and so on.
    pub scope: String,
    pub file: PathBuf,
    /// In lower case, apart from a subsection.
    pub key: String,
    pub value: String,
}

impl HostGit {
    pub(crate) fn new(folder: &Path, home: Option<&Path>) -> Self {
        Self { folder: folder.to_owned(), home: home.map(Path::to_owned) }
    }

    /// Git at the top of the work tree that holds `path`, if one does.
    pub fn around(path: &Path, home: Option<&Path>) -> Option<Self> {
        path.ancestors().find(|folder| folder.join(".git").exists()).map(|top| Self::new(top, home))
    }

    /// What git prints, or `None` if it is missing, fails, or passes a limit.
    pub(crate) fn output(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Option<Vec<u8>> {
        self.output_with(args, &[])
    }

    /// Like [`Self::output`], as trimmed text.
    #[cfg(target_os = "linux")]
    pub(crate) fn text(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Option<String> {
        Some(String::from_utf8(self.output(args)?).ok()?.trim().to_owned())
    }

    /// Like [`Self::output`], with input.
    pub(crate) fn output_with(
        &self,
        args: impl IntoIterator<Item = impl AsRef<OsStr>>,
        input: &[u8],
    ) -> Option<Vec<u8>> {
        let mut command = Command::new(PLACES.iter().find(|place| Path::new(place).exists())?);
        command.args(OPTIONS.split(' ')).args(args).current_dir(&self.folder).env_clear();
        command.envs(VARIABLES.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.envs(self.home.iter().map(|home| ("HOME", home)));
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
        let stdout = child.stdout.take()?;
        if let Some(mut stdin) = child.stdin.take().filter(|_| !input.is_empty()) {
            let input = input.to_vec();
            // The write fails only if git has ended, which its status then shows.
            std::thread::spawn(move || _ = stdin.write_all(&input));
        }
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || {
            let mut bytes = Vec::new();
            let length = stdout.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes);
            // Nobody receives this after the time limit.
            _ = sender.send(length.is_ok_and(|length| (length as u64) < MAX_OUTPUT_BYTES).then_some(bytes));
        });
        let output = receiver.recv_timeout(TIME_LIMIT).ok().flatten();
        if output.is_none() {
            tracing::warn!(folder = ?self.folder, "git did not answer within its limits");
            // This fails only if it has ended by itself.
            _ = child.kill();
        }
        child.wait().ok().filter(|status| status.success()).and(output)
    }

    /// Every setting, with later ones overriding earlier ones.
    pub(crate) fn settings(&self) -> Vec<Setting> {
        let output =
            self.output(["config", "--list", "-z", "--show-scope", "--show-origin"]).unwrap_or_default();
        let output = String::from_utf8_lossy(&output);
        let fields: Vec<_> = output.split('\0').collect();
        let setting = |[scope, origin, entry]: &[&str; 3]| {
            let (key, value) = entry.split_once('\n').unwrap_or((entry, ""));
            let file = self.folder.join(origin.strip_prefix("file:")?);
            Some(Setting { scope: (*scope).to_owned(), file, key: key.to_owned(), value: value.to_owned() })
        };
        fields.as_chunks().0.iter().filter_map(setting).collect()
    }

    /// The paths besides `.git` through which this repository makes git run programs: the folder that
    /// `core.hooksPath` names, the scripts that hooks link to, and included settings. They need not exist.
    pub fn paths_that_run_programs(&self) -> Vec<PathBuf> {
        let settings = self.settings();
        let resolve = |base: &Path, value: &str| match value.strip_prefix("~/").zip(self.home.as_ref()) {
            Some((rest, home)) => home.join(rest),
            None => base.join(value).components().collect::<PathBuf>(),
        };
        let includes =
            settings.iter().filter(|it| it.key.starts_with("include") && it.key.ends_with(".path"));
        let mut paths: Vec<_> =
            includes.filter_map(|it| Some(follow_links(&resolve(it.file.parent()?, &it.value)))).collect();
        let named =
            settings.iter().rfind(|setting| setting.key == "core.hookspath" && !setting.value.is_empty());
        let hooks =
            named.map_or_else(|| self.folder.join(".git/hooks"), |it| resolve(&self.folder, &it.value));
        let scripts = HOOKS.split(' ').map(|name| hooks.join(name));
        if self.folder.starts_with(follow_links(&hooks)) {
            paths.extend(scripts);
            return paths;
        }
        paths.extend(scripts.filter(|script| script.is_symlink()).map(|script| follow_links(&script)));
        // Husky points git at `.husky/_`, whose scripts run those in `.husky`.
        let husky = hooks.parent().filter(|parent| hooks.ends_with("_") && *parent != self.folder);
        paths.extend(named.map(|_| husky.unwrap_or(&hooks).to_owned()));
        paths
    }
}
