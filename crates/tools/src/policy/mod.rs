//! What a session's tools may read and write.

mod address;
mod approvals;
pub(crate) mod domains;
mod folders;
mod history;
mod mode;
mod options;
mod places;
mod rules;
mod secret_files;
#[cfg(test)]
pub(crate) mod tests;
pub(crate) mod toolchains;
pub(crate) mod web;

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

pub(crate) use approvals::SessionApprovals;
use bowline_core::Secrets;
use bowline_formats::spelled_as_on_disk;
use bowline_sandbox::paths::{follow_links, innermost_depth, is_same_name, is_within};
use bowline_sandbox::{Environment, Profile, ReadDenial, Sandbox};
pub use mode::{Mode, UnknownMode};
pub use options::{PolicyError, PolicyOptions};
use parking_lot::{Mutex, MutexGuard};
pub(crate) use rules::PathUse;
pub use rules::{Effect, Rule, RuleError, RuleSource, may_run};
pub use secret_files::holds_secrets;
pub use web::WebSettings;

/// The reason for asking about a change that only `ask` mode holds back. Hooks may approve such a change.
pub(crate) const ROUTINE_CHANGE: &str =
    "every change needs approval in this session; --permissions workspace allows it unasked";

/// Whether a path may be used. Each reason names the flag that would allow it, if there is one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Access {
    Allow,
    /// Allowed only if a person agrees.
    Ask(String),
    Deny(String),
}

/// The permissions of one session.
#[derive(Debug)]
pub struct Policy {
    /// The options, with every path absolute and resolved.
    pub(crate) options: PolicyOptions,

    pub(crate) sandbox: Sandbox,
    pub(crate) domains: domains::AllowedDomains,
    pub(crate) shell_setup: crate::shell::ShellSetup,
    secrets: Secrets,
    history: Mutex<history::ClosedHistory>,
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
        options.home = home;
        if options.read_root.is_some() {
            let without = sandbox_profile(&options);
            let mut toolchains = toolchains::find(options.home.as_deref());
            // One that holds the served folder would show a caller the folders of the others.
            toolchains.retain(|path| {
                without.read_denial(path) == Some(ReadDenial::OutsideReadRoot) && !workspace.starts_with(path)
            });
            options.readable.extend(toolchains);
        }
        let domains = domains::AllowedDomains::parse(&options.allow_domains)?;
        let profile = sandbox_profile(&options);
        if let Some(root) = profile
            .roots
            .iter()
            .skip(options.copy_of.iter().len())
            .chain(&options.copy_of)
            .find(|root| innermost_depth(root, &options.private).is_some())
        {
            return Err(PolicyError::Private(root.clone()));
        }
        let secrets = secrets_with_variables(options.secret_values.clone());
        Ok(Self {
            options,
            domains,
            shell_setup: Default::default(),
            secrets,
            history: Mutex::default(),
            sandbox: Sandbox::new(profile),
            exports: Mutex::default(),
        })
    }

    /// The session's folder, absolute and with symlinks resolved.
    pub fn workspace(&self) -> &Path {
        &self.options.workspace
    }

    /// What masks the session's secrets. The tools teach it those that they come across.
    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    /// Looks through the workspace for files of secrets, and for symlinks that rules cover. Call it before a
    /// session's first turn.
    pub fn survey_workspace(&self) {
        self.learn_project_secrets();
        if let Err(cause) = self.closed_paths() {
            tracing::warn!(cause, "commands will be refused");
        }
    }

    /// The workspace's path as the model knows it. Only the sandbox can show a private copy at its original's path.
    pub fn visible_workspace(&self) -> &Path {
        if self.wants_sandbox() { self.sandbox.profile().visible_workspace() } else { self.workspace() }
    }

    pub fn mode(&self) -> Mode {
        self.options.mode
    }

    /// The folders that are added to a command's `PATH`.
    pub fn extra_path(&self) -> &[PathBuf] {
        &self.options.extra_path
    }

    /// The variables that hooks have exported for later commands.
    pub fn exports(&self) -> MutexGuard<'_, Vec<(String, String)>> {
        self.exports.lock()
    }

    /// The value of one of this process's variables, unless it is kept from children as a secret.
    pub fn child_variable(&self, name: &str) -> Option<String> {
        let mut variables = self.environment().inherited_variables().into_iter();
        variables.find(|(known, _)| known == name)?.1.into_string().ok()
    }

    /// The file that a path from the model means: absolute, with `~` expanded and symlinks followed.
    /// A name that only looks like an existing one means that one.
    /// What a sandboxed command made in its own `/tmp` is found where it really is.
    pub fn resolve(&self, path: &str) -> PathBuf {
        let path = self.absolute(Path::new(path));
        let path = self.sandbox.host_path(&path).unwrap_or(path);
        follow_links(&spelled_as_on_disk(self.workspace(), &path))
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
        let network = match &self.options.allow_domains[..] {
            _ if self.options.allow_net => "network access".to_owned(),
            [] => "no network".to_owned(),
            domains => format!("network access only to {} (through $HTTPS_PROXY)", domains.join(", ")),
        };
        let tmp = if self.sandbox.profile().shares_tmp() {
            ""
        } else {
            ", and a private /tmp that is deleted after the session"
        };
        let sandboxed = self.wants_sandbox() && cfg!(target_os = "linux");
        let commands = if sandboxed { format!(" Commands have {network}{tmp}.") } else { String::new() };
        format!(
            "{files}{commands} If something is denied, do not work around it: tell the user the flag that the denial names."
        )
    }

    pub(crate) fn wants_sandbox(&self) -> bool {
        self.mode() != Mode::Full && !self.options.external_sandbox
    }

    /// The environment of every child process, whether it is confined or not.
    pub(crate) fn environment(&self) -> Environment {
        Environment {
            workspace: self.options.workspace.clone(),
            home: self.options.home.clone(),
            extra_path: self.options.extra_path.clone(),
            secret_variables: self.options.secret_variables.clone(),
            secret_values: self.options.secret_values.clone(),
            limits: self.options.limits,
            decode: Some(bowline_formats::text_of),
            ..Environment::default()
        }
    }

    /// The environment of a command that the model chose or can influence. It has no secret variables but those
    /// that the person allows.
    pub(crate) fn command_environment(&self) -> Environment {
        let mut environment = self.environment();
        environment.secret_variables.extend(self.withheld_variables());
        environment.allowed_variables.clone_from(&self.options.allow_env);
        environment
    }

    /// The names of this process's variables that are kept from commands because they look secret.
    pub(crate) fn withheld_variables(&self) -> impl Iterator<Item = String> {
        let secret = variables().filter(|(name, value)| {
            // A folder may be called by a word that is also a password, and programs need their paths.
            let is_folder_name = |at: &Range<usize>| {
                value.starts_with('/') && value[at.clone()].bytes().all(|byte| byte.is_ascii_alphabetic())
            };
            bowline_core::is_secret_variable(name, value)
                || !self.secrets.find(value).iter().all(is_folder_name)
        });
        secret.map(|(name, _)| name).filter(|name| !self.options.allow_env.contains(name))
    }

    /// Whether a file tool may read this path.
    pub fn may_read(&self, path: &Path) -> Access {
        self.may_read_resolved(&follow_links(&self.absolute(path)))
    }

    /// The same for an absolute path without links.
    pub(crate) fn may_read_resolved(&self, path: &Path) -> Access {
        let denial = self.read_denial(path).or_else(|| self.rule_against(Effect::Deny, PathUse::Read, path));
        let question = || self.rule_against(Effect::Ask, PathUse::Read, path).map(Access::Ask);
        denial.map(Access::Deny).or_else(question).unwrap_or(Access::Allow)
    }

    /// What a rule with this effect has against a resolved path. To change a file is also to read it.
    pub(crate) fn rule_against(&self, effect: Effect, usage: PathUse, path: &Path) -> Option<String> {
        let rule =
            self.path_rule(effect, usage, path).or_else(|| self.path_rule(effect, PathUse::Read, path))?;
        Some(format!("{} is closed: {}", path.display(), rule.reason()))
    }

    /// Whether a file tool may create or change this path.
    pub fn may_write(&self, path: &Path) -> Access {
        let path = follow_links(&self.absolute(path));
        let shown = path.display();
        let is_in_copy = self.options.copy_of.is_some() && is_within(&path, self.workspace());
        if innermost_depth(&path, &self.options.private).is_some()
            && !self.sandbox.is_in_private_tmp(&path)
            && !is_in_copy
        {
            return Access::Deny(private_reason(&path));
        }
        let rule_against = |effect| self.rule_against(effect, PathUse::Edit, &path);
        if let Some(reason) = self.read_denial(&path).or_else(|| rule_against(Effect::Deny)) {
            return Access::Deny(reason);
        }
        if let Some(reason) = self.unrecorded_reason(&path) {
            return Access::Deny(reason);
        }
        let is_allowed_by_rule = self.path_rule(Effect::Allow, PathUse::Edit, &path).is_some();
        let by_mode = match self.mode() {
            Mode::Full => Access::Allow,
            Mode::ReadOnly => Access::Deny(format!(
                "{shown} cannot be written in a read-only session; --permissions workspace allows changes"
            )),
            _ if bowline_sandbox::is_watched(&path) => Access::Deny(format!(
                "{shown} is protected, and cannot be created while a background job could change it; \
                 wait for the job, or stop it"
            )),
            _ if self.is_protected(&path) => self.ask_unless_served(format!(
                "{shown} is protected, because it can make programs run outside the sandbox; \
                 --permissions full allows writing it"
            )),
            _ if is_allowed_by_rule && !self.is_served() => Access::Allow,
            _ if innermost_depth(&path, self.roots()).is_none() && !self.sandbox.is_in_private_tmp(&path) => {
                self.ask_unless_served(outside_reason(&path))
            }
            Mode::Ask if !is_allowed_by_rule && !self.allows_tool("Write") => {
                Access::Ask(ROUTINE_CHANGE.into())
            }
            Mode::Ask | Mode::Workspace => Access::Allow,
        };
        match (by_mode, rule_against(Effect::Ask)) {
            (Access::Allow | Access::Ask(_), Some(reason)) => Access::Ask(reason),
            (access, _) => access,
        }
    }

    /// Why a resolved path may not change, if it is too large for the turn's snapshot.
    pub(crate) fn unrecorded_reason(&self, path: &Path) -> Option<String> {
        innermost_depth(path, &self.sandbox.profile().restrictions.lock().read_only)?;
        let shown = path.strip_prefix(self.workspace()).unwrap_or(path).display();
        Some(format!(
            "{shown} is too large to record, so a change could not be undone; --allow-edit {shown} allows it"
        ))
    }

    /// Whether this is a session of `bowline serve`.
    pub(crate) fn is_served(&self) -> bool {
        self.options.read_root.is_some()
    }

    /// The access to something that the mode does not allow. A served session's approvals come from its
    /// callers, who may not allow more than its operator did, so there it is denied.
    pub(crate) fn ask_unless_served(&self, reason: String) -> Access {
        if self.is_served() { Access::Deny(reason) } else { Access::Ask(reason) }
    }

    /// The workspace and the folders that are treated like it.
    pub(crate) fn roots(&self) -> impl Iterator<Item = &PathBuf> {
        self.sandbox.profile().roots.iter()
    }

    /// The protected paths at the top of each root and in the home folder, whether they exist or not.
    pub(crate) fn protected_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.sandbox.profile().protected.iter()
    }

    /// Whether writing this resolved path could make a program run outside the sandbox.
    pub(crate) fn is_protected(&self, path: &Path) -> bool {
        // Only the names below the workspace count, because a workspace may itself lie in a protected folder,
        // as work trees under `.claude` do.
        let below_root = path.iter().skip(innermost_depth(path, [&self.options.workspace]).unwrap_or(0));
        let names = || places::PROTECTED.iter().chain(&[".git"]);
        let git = [".git", ".git/config", ".git/hooks"].map(|name| self.workspace().join(name));
        innermost_depth(path, &self.options.readable) > innermost_depth(path, self.roots())
            || below_root.into_iter().any(|part| names().any(|name| is_same_name(part, name.as_ref())))
            || self.protected_paths().chain(&git).any(|protected| is_within(path, &follow_links(protected)))
            || self.is_run_by_git(path)
    }

    /// Whether a repository's settings make git run or include this resolved path.
    fn is_run_by_git(&self, path: &Path) -> bool {
        let mut repositories = path.ancestors().skip(1).filter(|folder| folder.join(".git").exists());
        repositories.any(|top| {
            let git = bowline_sandbox::HostGit::around(top, self.options.home.as_deref());
            git.iter()
                .flat_map(|git| git.paths_that_run_programs())
                .any(|run| is_within(path, &follow_links(&run)))
        })
    }

    /// Why a resolved path may not be read, or `None` if it may.
    pub(crate) fn read_denial(&self, path: &Path) -> Option<String> {
        if self.sandbox.is_in_private_tmp(path) {
            return None;
        }
        let shown = path.display();
        Some(match self.sandbox.profile().read_denial(path)? {
            ReadDenial::Private => private_reason(path),
            // File tools run inside Bowline, so `/proc/self/environ` would show them its keys.
            ReadDenial::Process => {
                format!("{shown} belongs to a running process and may hold its keys; no flag allows it")
            }
            ReadDenial::Hidden => format!("{shown} is hidden from this task; no flag allows it"),
            ReadDenial::Credentials => {
                format!("{shown} may hold credentials; --permissions full allows access")
            }
            ReadDenial::OutsideReadRoot => {
                format!("{shown} is outside the served folder; a wider --root allows access")
            }
        })
    }

    fn absolute(&self, path: &Path) -> PathBuf {
        let path = absolute(path, self.workspace(), self.options.home.as_deref());
        // The model knows a private copy by the path of the folder that it stands for.
        match self.options.copy_of.as_ref().and_then(|original| path.strip_prefix(original).ok()) {
            Some(inner) if !path.starts_with(self.workspace()) => self.workspace().join(inner),
            _ => path,
        }
    }
}

/// Masks these values, and the secrets in this process's environment.
pub fn secrets_with_variables(values: Vec<String>) -> Secrets {
    let secrets = Secrets::new(values);
    secrets.learn_variables(variables());
    secrets
}

fn variables() -> impl Iterator<Item = (String, String)> {
    let all: Vec<_> = std::env::vars_os().collect();
    all.into_iter()
        .map(|(name, value)| (name.to_string_lossy().into_owned(), value.to_string_lossy().into_owned()))
}

/// Describes resolved options to the sandbox. The file tools read by the same description.
fn sandbox_profile(options: &PolicyOptions) -> Profile {
    let roots: Vec<_> = std::iter::once(&options.workspace).chain(&options.allow_write).cloned().collect();
    let mut protected: Vec<_> =
        roots.iter().flat_map(|root| places::PROTECTED.iter().map(|name| root.join(name))).collect();
    if let Some(home) = &options.home {
        protected.extend(places::PROTECTED_IN_HOME.iter().map(|name| home.join(name)));
    }
    let home = options.home.as_deref().unwrap_or(Path::new("/"));
    let credentials = if options.mode == Mode::Full { &[] } else { places::CREDENTIALS };
    Profile {
        workspace: options.workspace.clone(),
        roots,
        allow_write: options.mode != Mode::ReadOnly,
        allow_net: options.allow_net,
        has_proxy: !options.allow_net && !options.allow_domains.is_empty(),
        limits: options.limits,
        protected,
        private: options.private.clone(),
        credentials: credentials.iter().map(|name| follow_links(&home.join(name))).collect(),
        readable: options.readable.clone(),
        read_root: options.read_root.clone(),
        cache_dir: options.cache_dir.clone(),
        home: options.home.clone(),
        copy_of: options.copy_of.clone(),
        restrictions: Default::default(),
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
