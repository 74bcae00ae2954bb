//! What a session's tools may read and write.

mod mode;
mod options;
pub(crate) mod paths;
pub(crate) mod places;
mod standing;

use std::io;
use std::path::{Path, PathBuf};

pub use mode::{Mode, UnknownMode};
pub use options::{PolicyError, PolicyOptions};
use parking_lot::{Mutex, MutexGuard};
use paths::{follow_links, innermost, same_name, within};
pub(crate) use standing::Standing;

use crate::sandbox::Sandbox;

/// The reason to ask about a change when the mode is the only one.
pub(crate) const ROUTINE_CHANGE: &str =
    "every change needs approval in this session; --permissions workspace allows it unasked";

/// Whether a path may be used. Each reason names the flag that would allow it, if there is one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Access {
    Allow,
    /// Only if a person agrees.
    Ask(String),
    Deny(String),
}

/// The permissions of one session.
#[derive(Debug)]
pub struct Policy {
    /// With every path absolute and resolved.
    pub(crate) options: PolicyOptions,
    pub(crate) credentials: Vec<PathBuf>,
    pub(crate) sandbox: Sandbox,
    exports: Mutex<Vec<(String, String)>>,
}

impl Policy {
    /// Checks the settings and resolves their paths. Nothing is created.
    pub fn new(mut options: PolicyOptions) -> Result<Self, PolicyError> {
        if options.mode == Mode::ReadOnly && !options.allow_write.is_empty() {
            return Err(PolicyError::WriteInReadOnly);
        }
        options.workspace = existing_folder("the workspace", &options.workspace)?;
        let workspace = options.workspace.clone();
        let home = options.home.as_ref().map(|home| follow_links(&workspace.join(home)));
        let resolve = |path: &Path| follow_links(&absolute(path, &workspace, home.as_deref()));
        for folder in &mut options.allow_write {
            *folder = existing_folder("the --allow-write folder", &resolve(folder))?;
        }
        if let Some(root) = &mut options.read_root {
            *root = existing_folder("the root", &resolve(root))?;
        }
        let lists = [&mut options.private, &mut options.readable, &mut options.extra_path];
        for path in lists.into_iter().flatten().chain([&mut options.cache_dir]) {
            *path = resolve(path);
        }
        let base = home.as_deref().unwrap_or(Path::new("/"));
        let credentials = places::CREDENTIALS.iter().map(|name| follow_links(&base.join(name))).collect();
        options.home = home;
        let policy = Self { options, credentials, sandbox: Sandbox::default(), exports: Mutex::default() };
        if let Some(root) = policy.roots().find(|root| innermost(root, &policy.options.private).is_some()) {
            return Err(PolicyError::Private(root.clone()));
        }
        Ok(policy)
    }

    /// The session's folder, absolute and with symlinks resolved.
    pub fn workspace(&self) -> &Path {
        &self.options.workspace
    }

    pub fn mode(&self) -> Mode {
        self.options.mode
    }

    /// What is added to a command's `PATH`.
    pub fn extra_path(&self) -> &[PathBuf] {
        &self.options.extra_path
    }

    /// Variables that later commands get besides the usual ones.
    pub fn exports(&self) -> MutexGuard<'_, Vec<(String, String)>> {
        self.exports.lock()
    }

    /// A variable of this process, unless children are denied it.
    pub fn child_variable(&self, name: &str) -> Option<String> {
        let mut variables = crate::process::without_secrets(&self.options).into_iter();
        variables.find(|(known, _)| known == name)?.1.into_string().ok()
    }

    /// The file that a path from the model means: absolute, with `~` expanded and symlinks followed.
    /// What a sandboxed command made in its own `/tmp` is found where it really is.
    pub fn resolve(&self, path: &str) -> PathBuf {
        let path = self.absolute(Path::new(path));
        follow_links(&self.sandbox.redirect(&path).unwrap_or(path))
    }

    /// The rules in a few sentences for the system prompt. They do not change during a session.
    pub fn describe(&self) -> String {
        let also: String =
            self.options.allow_write.iter().map(|path| format!(", {}", path.display())).collect();
        let files = match self.mode() {
            Mode::Full => return "You may read and write any file and use the network.".into(),
            Mode::ReadOnly => "This session is read-only: you cannot change files.".into(),
            Mode::Ask => {
                format!("A person approves each command and each change. Write only in the workspace{also}.")
            }
            Mode::Workspace => format!(
                "You may write only in the workspace{also}, and not to git's config and hooks or to agent and editor settings."
            ),
        };
        let network = if self.options.allow_net { "network access" } else { "no network" };
        let tmp =
            if self.shares_tmp() { "" } else { ", and a private /tmp that is deleted after the session" };
        let sandboxed = self.wants_sandbox() && cfg!(target_os = "linux");
        let commands = if sandboxed { format!(" Commands have {network}{tmp}.") } else { String::new() };
        format!(
            "{files}{commands} If something is denied, do not work around it: tell the user the flag that the denial names."
        )
    }

    pub(crate) fn wants_sandbox(&self) -> bool {
        self.mode() != Mode::Full && !self.options.external_sandbox
    }

    /// Whether the machine's `/tmp` was granted, so that commands get none of their own.
    pub(crate) fn shares_tmp(&self) -> bool {
        self.roots().any(|root| Path::new("/tmp").starts_with(root))
    }

    fn is_temporary(&self, path: &Path) -> bool {
        self.sandbox.temporary_folder().is_some_and(|folder| path.starts_with(folder))
    }

    /// Whether a file tool may read this path.
    pub fn may_read(&self, path: &Path) -> Access {
        self.unreadable(&follow_links(&self.absolute(path))).map_or(Access::Allow, Access::Deny)
    }

    /// Whether a file tool may create or change this path.
    pub fn may_write(&self, path: &Path) -> Access {
        let path = follow_links(&self.absolute(path));
        let shown = path.display();
        if innermost(&path, &self.options.private).is_some() && !self.is_temporary(&path) {
            return Access::Deny(private_reason(&path));
        }
        if let Some(reason) = self.unreadable(&path) {
            return Access::Deny(reason);
        }
        match self.mode() {
            Mode::Full => Access::Allow,
            Mode::ReadOnly => Access::Deny(format!(
                "{shown} cannot be written in a read-only session; --permissions workspace allows changes"
            )),
            _ if crate::sandbox::is_watched(&path) => Access::Deny(format!(
                "{shown} is protected, and cannot be created while a background job could change it; \
                 wait for the job, or stop it"
            )),
            _ if self.is_protected(&path) => self.beyond_mode(format!(
                "{shown} is protected, because it can make programs run outside the sandbox; \
                 --permissions full allows writing it"
            )),
            _ if innermost(&path, self.roots()).is_none() && !self.is_temporary(&path) => {
                self.beyond_mode(outside_reason(&path))
            }
            Mode::Ask => Access::Ask(ROUTINE_CHANGE.into()),
            Mode::Workspace => Access::Allow,
        }
    }

    /// A served session's approvals come from its callers, who may not allow more than its operator did.
    pub(crate) fn is_served(&self) -> bool {
        self.options.read_root.is_some()
    }

    pub(crate) fn beyond_mode(&self, reason: String) -> Access {
        if self.is_served() { Access::Deny(reason) } else { Access::Ask(reason) }
    }

    /// The workspace and the folders that are treated like it.
    pub(crate) fn roots(&self) -> impl Iterator<Item = &PathBuf> {
        std::iter::once(&self.options.workspace).chain(&self.options.allow_write)
    }

    /// The protected paths at the top of each root and in the home folder, whether they exist or not.
    pub(crate) fn protected_paths(&self) -> impl Iterator<Item = PathBuf> {
        let in_roots = self.roots().flat_map(|root| places::PROTECTED.iter().map(|name| root.join(name)));
        let home = self.options.home.iter();
        in_roots.chain(home.flat_map(|home| places::PROTECTED_IN_HOME.iter().map(|name| home.join(name))))
    }

    pub(crate) fn is_protected(&self, path: &Path) -> bool {
        // A workspace may itself lie in such a folder, as work trees under `.claude` do.
        let below_root = path.iter().skip(innermost(path, [&self.options.workspace]).unwrap_or(0));
        let names = || places::PROTECTED.iter().chain(&[".git"]);
        let git = [".git", ".git/config", ".git/hooks"].map(|name| self.workspace().join(name));
        innermost(path, &self.options.readable) > innermost(path, self.roots())
            || below_root.into_iter().any(|part| names().any(|name| same_name(part, name.as_ref())))
            || self.protected_paths().chain(git).any(|protected| within(path, &follow_links(&protected)))
    }

    /// Why a resolved path may not be read, if so.
    pub(crate) fn unreadable(&self, path: &Path) -> Option<String> {
        if self.is_temporary(path) {
            return None;
        }
        let (options, shown) = (&self.options, path.display());
        let readable = innermost(path, &options.readable);
        let cache =
            innermost(path, [&options.cache_dir]).filter(|_| !within(self.workspace(), &options.cache_dir));
        if innermost(path, &options.private).max(cache) > readable {
            return Some(private_reason(path));
        }
        if is_process_entry(path) {
            return Some(format!(
                "{shown} belongs to a running process and may hold its keys; no flag allows it"
            ));
        }
        let granted = innermost(path, self.roots()).max(readable);
        if self.mode() != Mode::Full && innermost(path, &self.credentials) > granted {
            return Some(format!("{shown} may hold credentials; --permissions full allows access"));
        }
        let root = options.read_root.as_ref()?;
        let in_system = || places::SYSTEM.iter().any(|folder| within(path, &follow_links(Path::new(folder))));
        (granted.is_none() && !within(path, root) && !in_system())
            .then(|| format!("{shown} is outside the served folder; a wider --root allows access"))
    }

    fn absolute(&self, path: &Path) -> PathBuf {
        absolute(path, self.workspace(), self.options.home.as_deref())
    }
}

fn absolute(path: &Path, workspace: &Path, home: Option<&Path>) -> PathBuf {
    match (path.strip_prefix("~"), home) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => workspace.join(path),
    }
}

fn existing_folder(role: &'static str, path: &Path) -> Result<PathBuf, PolicyError> {
    path.canonicalize()
        .and_then(|real| if real.is_dir() { Ok(real) } else { Err(io::ErrorKind::NotADirectory.into()) })
        .map_err(|cause| PolicyError::Folder { role, path: path.to_owned(), cause })
}

pub(crate) fn outside_reason(path: &Path) -> String {
    let folder = path.ancestors().find(|folder| folder.is_dir()).unwrap_or(path).display();
    format!("{} is outside the workspace; --allow-write {folder} allows writing there", path.display())
}

fn private_reason(path: &Path) -> String {
    format!(
        "{} is part of Bowline's own state or configuration; only a command under --permissions full can reach it",
        path.display()
    )
}

/// File tools run inside Bowline, so `/proc/self/environ` would show them its keys.
fn is_process_entry(path: &Path) -> bool {
    let first = path.strip_prefix("/proc").ok().and_then(|rest| rest.iter().next()?.to_str());
    first.is_some_and(|name| name == "kcore" || name.bytes().all(|byte| byte.is_ascii_digit()))
}
