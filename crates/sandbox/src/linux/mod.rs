//! The Linux sandbox. Namespaces decide what a command sees, and Landlock and seccomp decide what it may do.
//!
//! For each command, [`Sandbox::confine`] turns the profile into a [`Layout`] of mounts, and that into a
//! [`Jail`], which applies it after `fork`. A mount cannot protect a path that does not exist, so a
//! [`Review`] afterwards moves away the protected paths that the command created.

mod active;
mod arrivals;
mod caches;
mod checkout;
mod closed;
mod folder_copies;
mod git;
mod git_config;
mod git_outside;
mod harmless;
mod history;
mod jail;
mod landlock;
mod layout;
mod mounts;
mod namespaces;
mod private_tmp;
mod processes;
mod quarantine;
mod review;
mod scratch;
mod seccomp;
mod skipped_files;
mod small_files;
mod watchdog;

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock};

pub use active::{is_watched, note_own_write, stop_violating_commands, take_persons_paths};
use bowline_core::ShellCommand;
use checkout::Checkout;
use folder_copies::FolderCopy;
use git_outside::OutsideRepository;
use history::History;
use jail::Jail;
use layout::{Layer, Layout};
use namespaces::Namespaces;
use private_tmp::PrivateTmp;
pub(crate) use review::Review;
pub(crate) use watchdog::Watchdog;

use crate::paths::{create_folder, follow_links};
use crate::process::{self, Confinement};
use crate::{ClosedPaths, HostGit, Profile, SandboxStatus};

/// Confines one session's commands to a profile, and keeps what lasts from one command to the next.
#[derive(Debug)]
pub struct Sandbox {
    profile: Profile,
    private_tmp: OnceLock<PrivateTmp>,
    repositories: Arc<git::Repositories>,
    outside_repository: Option<OutsideRepository>,
    history: Arc<parking_lot::Mutex<History>>,
    namespaces: parking_lot::Mutex<Option<Arc<Namespaces>>>,
    closed: parking_lot::Mutex<ClosedPaths>,
}

impl Sandbox {
    /// Creates nothing on disk until a command runs.
    pub fn new(profile: Profile) -> Self {
        Self {
            outside_repository: OutsideRepository::find(&profile),
            profile,
            private_tmp: OnceLock::new(),
            repositories: Arc::default(),
            history: Arc::default(),
            namespaces: Default::default(),
            closed: Default::default(),
        }
    }

    fn namespaces(&self) -> io::Result<Arc<Namespaces>> {
        let mut slot = self.namespaces.lock();
        if let Some(namespaces) = &*slot {
            return Ok(namespaces.clone());
        }
        Ok(slot.insert(Arc::new(Namespaces::create(!self.profile.allow_net)?)).clone())
    }

    /// A socket that listens at this address of the commands' private loopback.
    pub fn listen_inside(&self, address: std::net::SocketAddr) -> io::Result<std::net::TcpListener> {
        self.namespaces()?.listen(address)
    }

    /// Notes the state of the workspace's repository, so that a checkout of its protected files can be finished.
    fn checkout(&self, hook_paths: &[PathBuf], is_check: bool) -> Option<Checkout> {
        let profile = &self.profile;
        let Some(git) = HostGit::around(&profile.workspace, profile.home.as_deref()) else {
            self.history.lock().start_without_repository();
            return None;
        };
        let closed = self.closed.lock();
        let is_open = |path: &&PathBuf| {
            // A private copy of the workspace lies among Bowline's own files.
            let private = profile.private.iter().filter(|folder| !profile.workspace.starts_with(folder));
            let mut closed = closed.unwritable.iter().chain(&closed.unreadable).chain(private);
            profile.allow_write
                && !is_check
                && profile.roots.iter().any(|root| path.starts_with(root))
                && !closed.any(|closed| closed.starts_with(path) || path.starts_with(closed))
        };
        let protected: Vec<_> = profile.protected.iter().chain(hook_paths).filter(is_open).cloned().collect();
        Checkout::before_command(git, self.history.clone(), &protected)
    }

    /// Sets the paths that are closed to the commands that start from now on.
    pub fn close(&self, paths: ClosedPaths) {
        *self.closed.lock() = paths;
    }

    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    /// Plans the confinement of one command and adds to its environment. The review must outlive
    /// the command's processes.
    pub(crate) fn confine(
        &self,
        request: &ShellCommand,
        command: &mut Command,
    ) -> io::Result<(Box<dyn Confinement>, Review)> {
        let profile = &self.profile;
        let script = &request.command;
        // Test runners look for their settings in the folders above the workspace, which can lead through `/tmp`.
        let checks_tmp =
            request.check.as_ref().map(|_| PrivateTmp::create(&profile.cache_dir)).transpose()?;
        let private_tmp = match checks_tmp.as_ref().or(self.private_tmp.get()) {
            Some(private_tmp) => private_tmp,
            None => {
                let private_tmp = PrivateTmp::create(&profile.cache_dir)?;
                self.private_tmp.get_or_init(|| private_tmp)
            }
        };
        let others: Vec<_> = profile.roots.iter().flat_map(|root| active::overlapping(root)).collect();
        let awaiting_review = others.iter().flat_map(|other| other.suspect_paths().cloned()).collect();
        let mut layout = Layout::for_profile(profile, awaiting_review);
        let scan = self.repositories.protect(
            profile,
            // What a check writes is thrown away, which could not be done for a folder outside the workspace.
            self.outside_repository
                .as_ref()
                .filter(|_| request.check.as_ref().is_none_or(|check| check.may_commit)),
            &mut layout,
            |folder, identity| others.iter().any(|other| other.scan.will_check(folder, identity)),
        );
        let hidden = closed::close(&self.closed.lock(), profile, &mut layout);
        let git_scratch = skipped_files::skip(&hidden, script, profile, &mut layout, command);
        layout.restrict(profile, request.check.as_ref());
        if request.check.is_some() {
            caches::remove_settings(profile)?;
        }
        command.env("PWD", profile.visible_workspace());
        provide_git_settings(profile, &mut layout, command);
        caches::provide(profile, private_tmp.path(), &mut layout, command)?;
        command.env("TMPDIR", private_tmp.provide(profile, script, &mut layout));
        // A check in a private view cannot commit.
        let mut checkout = if layout.view.is_none() {
            self.checkout(&scan.hook_paths, request.check.is_some())
        } else {
            None
        };
        let expanded = with_values(script, &request.env);
        let mut review =
            Review::new(&layout, scan, &expanded, private_tmp, &profile.cache_dir).keeping(checks_tmp);
        let copied = checkout.iter_mut().filter(|_| folder_copies::changes_branch(script));
        for folder in copied.flat_map(Checkout::paths_to_copy) {
            review.copies.extend(FolderCopy::provide(&folder, profile, &mut layout)?);
        }
        review.checkout = checkout;
        review.git_scratch = git_scratch;
        let jail = Jail::new(
            &layout,
            profile.visible_workspace(),
            self.namespaces()?,
            profile.limits,
            review.renames(),
        )?;
        Ok((Box::new(jail), review))
    }

    /// Whether a path of the host lies in the folder that commands see as `/tmp`.
    pub fn is_in_private_tmp(&self, path: &Path) -> bool {
        self.private_tmp.get().is_some_and(|private_tmp| path.starts_with(private_tmp.path()))
    }

    /// Where the host has a path that a command made in its private `/tmp`. `None` for any other path.
    pub fn host_path(&self, path: &Path) -> Option<PathBuf> {
        self.private_tmp.get()?.host_path(path)
    }
}

/// The command with these variables written out, since a plugin's command names its script through one.
fn with_values(script: &str, variables: &[(String, String)]) -> String {
    variables.iter().fold(script.to_owned(), |text, (name, value)| {
        let plain = format!("${{{name}}}");
        text.replace(&format!("${{{name}+\"{plain}\"}}"), value).replace(&plain, value)
    })
}

/// Shows git the fallback identity, and keeps it from the person's settings if it may not read them, which it
/// would take for a fatal error.
fn provide_git_settings(profile: &Profile, layout: &mut Layout, command: &mut Command) {
    // The workspace is a mount of its own, at which git would stop looking for the repository above.
    command.env("GIT_DISCOVERY_ACROSS_FILESYSTEM", "1");
    let identity = crate::git_identity::file(&profile.cache_dir);
    if identity.is_file() {
        layout.readable.push(identity.clone());
        layout.add(&identity, Layer::ReadOnly(identity.clone()));
    }
    if profile.home.as_ref().is_some_and(|home| !profile.may_read(&follow_links(&home.join(".gitconfig")))) {
        command.env("GIT_CONFIG_GLOBAL", "/dev/null");
    }
}

/// Finds out whether commands can be confined, by running one. The answer is kept for the life of the process.
pub fn probe() -> SandboxStatus {
    static STATUS: OnceLock<SandboxStatus> = OnceLock::new();
    STATUS.get_or_init(run_trial).clone()
}

fn run_trial() -> SandboxStatus {
    let missing = |detail: &str, fix: &str| SandboxStatus {
        available: false,
        detail: detail.into(),
        fix: Some(fix.into()),
    };
    let version = landlock::version();
    if version < landlock::MIN_VERSION || seccomp::ARCHITECTURE.is_none() {
        return missing(
            "this system lacks Landlock 2 or later, or its processor is not supported",
            "use Linux 5.19 or later on x86-64, ARM64 or RISC-V, with `landlock` in the `lsm=` boot option",
        );
    }
    let mut command = Command::new("/bin/sh");
    command.args(["-c", ":"]).env_clear().stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let trial = Namespaces::create(true)
        .and_then(|it| Jail::new(&Layout::system(), Path::new("/"), Arc::new(it), Default::default(), &[]))
        .and_then(|jail| process::run_blocking(command, Box::new(jail)));
    let cause = match trial {
        Ok(true) => {
            let fix = "commands cannot use Unix sockets, even their own, until the kernel has Landlock 9";
            return SandboxStatus {
                available: true,
                detail: format!("Linux namespaces, Landlock {version} and seccomp"),
                fix: (!landlock::guards_unix_sockets()).then(|| fix.into()),
            };
        }
        Ok(false) => "a trial command failed".into(),
        Err(error) => error.to_string(),
    };
    missing(
        &format!("user namespaces cannot be used ({cause})"),
        "allow them (sysctl user.max_user_namespaces above 0; on Ubuntu, an AppArmor profile that \
         grants Bowline `userns`)",
    )
}

fn c_path(path: &Path) -> io::Result<std::ffi::CString> {
    Ok(std::ffi::CString::new(path.as_os_str().as_encoded_bytes())?)
}
