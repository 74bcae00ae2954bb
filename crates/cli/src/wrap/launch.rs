//! The client's command line and environment, which each client's module changes before it starts.

use std::ffi::{OsStr, OsString};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use tempfile::TempDir;
use tokio::process::Command;

use crate::Error;

pub const PROXY_VARIABLES: [&str; 6] =
    ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"];

pub struct Launch {
    pub program: PathBuf,
    pub args: Vec<OsString>,
    pub env: Vec<(&'static str, String)>,
    folder: Option<TempDir>,
}

/// One use of an option that takes a value.
pub struct OptionUse {
    pub value: OsString,
    /// Which of the arguments the option and its value take up.
    pub words: Range<usize>,
}

impl Launch {
    pub fn new(program: PathBuf, args: Vec<OsString>) -> Self {
        Self { program, args, env: Vec::new(), folder: None }
    }

    fn options(&self) -> impl Iterator<Item = &OsString> {
        self.args.iter().take_while(|word| *word != "--")
    }

    /// The first of these flags that is given.
    pub fn flag<'a>(&self, names: &[&'a str]) -> Option<&'a str> {
        names.iter().copied().find(|name| self.options().any(|word| word == name))
    }

    /// Every use of an option, as `--long VALUE`, `--long=VALUE`, `-s VALUE`, `-sVALUE` or `-s=VALUE`.
    pub fn option_uses(&self, names: &[&str]) -> Vec<OptionUse> {
        let read = |at: usize, word: &OsString, name: &str| {
            let (value, length) = match word.as_bytes().strip_prefix(name.as_bytes())? {
                [] => (self.args.get(at + 1)?.as_bytes(), 2),
                [b'=', value @ ..] => (value, 1),
                value if !name.starts_with("--") => (value, 1),
                _ => return None,
            };
            Some(OptionUse { value: OsStr::from_bytes(value).into(), words: at..at + length })
        };
        let uses = self.options().enumerate();
        uses.filter_map(|(at, word)| names.iter().find_map(|name| read(at, word, name))).collect()
    }

    pub fn insert(&mut self, at: usize, option: &str, value: impl Into<OsString>) {
        self.args.splice(at..at, [option.into(), value.into()]);
    }

    /// A path in a temporary folder that only this account can enter. The folder is removed when the client
    /// has ended.
    pub fn private_path(&mut self, name: &str) -> io::Result<PathBuf> {
        let folder = match self.folder.take() {
            Some(folder) => folder,
            None => {
                let permissions = PermissionsExt::from_mode(0o700);
                tempfile::Builder::new().prefix("bowline-").permissions(permissions).tempdir()?
            }
        };
        Ok(self.folder.insert(folder).path().join(name))
    }

    pub fn command(&self, args: &[OsString]) -> Command {
        let mut command = Command::new(&self.program);
        command.args(args).envs(self.env.iter().cloned());
        if let Some(hosts) = direct_hosts() {
            command.env("NO_PROXY", &hosts).env("no_proxy", &hosts);
        }
        command
    }
}

/// The value for `NO_PROXY` if an HTTP proxy is set, since the client must still reach Bowline's proxy
/// directly.
fn direct_hosts() -> Option<String> {
    PROXY_VARIABLES.into_iter().find_map(variable)?;
    Some(match variable("no_proxy").or_else(|| variable("NO_PROXY")) {
        Some(hosts) if hosts == "*" => hosts,
        Some(hosts) => format!("{hosts},127.0.0.1"),
        None => "127.0.0.1".to_owned(),
    })
}

/// An environment variable that is set and not empty.
pub fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name).filter(|value| !value.is_empty())?;
    Some(value.to_string_lossy().into_owned())
}

/// The folder that a variable names, or else `in_home` in the person's home folder.
pub fn folder(name: &str, in_home: &str) -> Result<PathBuf, Error> {
    let named = std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let folder = named.or_else(|| Some(std::env::home_dir()?.join(in_home)));
    folder.ok_or_else(|| Error::usage(format!("there is no home folder; set HOME or {name}")))
}
