//! Stands in for the `linux` module on systems where Bowline has no sandbox. Confining a command fails.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use bowline_core::CancellationToken;

use crate::process::Confinement;
use crate::{Profile, SandboxStatus};

/// Holds a profile that this system cannot enforce.
#[derive(Debug)]
pub struct Sandbox {
    profile: Profile,
}

impl Sandbox {
    pub fn new(profile: Profile) -> Self {
        Self { profile }
    }

    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    pub(crate) fn confine(
        &self,
        _: &bowline_core::ShellCommand,
        _: &mut Command,
    ) -> io::Result<(Box<dyn Confinement>, Review)> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn close(&self, _: crate::ClosedPaths) {}

    pub fn listen_inside(&self, _: std::net::SocketAddr) -> io::Result<std::net::TcpListener> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn is_in_private_tmp(&self, _: &Path) -> bool {
        false
    }

    pub fn host_path(&self, _: &Path) -> Option<PathBuf> {
        None
    }
}

pub fn probe() -> SandboxStatus {
    let detail = format!("Bowline has no sandbox for {}", std::env::consts::OS);
    SandboxStatus { available: false, detail, fix: None }
}

pub fn is_watched(_: &Path) -> bool {
    false
}

pub async fn stop_violating_commands(_: &Path) {}

/// Has no values, because no command is ever confined.
pub(crate) enum Review {}

impl Review {
    pub(crate) fn stop_token(&self) -> CancellationToken {
        match *self {}
    }

    pub(crate) fn git_complaints(&self) -> String {
        match *self {}
    }

    pub(crate) fn finish(self, _: &str) -> (Vec<String>, Vec<PathBuf>) {
        match self {}
    }
}

/// Finds no excess, because only Linux lets it measure a command.
#[derive(Clone)]
pub(crate) struct Watchdog;

impl Watchdog {
    pub(crate) fn new(_: u32, _: crate::CommandLimits, _: Option<&Review>) -> Self {
        Self
    }

    pub(crate) async fn wait_for_excess(self) -> String {
        std::future::pending().await
    }

    pub(crate) fn trim_tmp(&self) -> Option<String> {
        None
    }
}

pub fn take_persons_paths(_: &Path) -> Vec<std::path::PathBuf> {
    Vec::new()
}

pub fn note_own_write(_: &Path) {}
