//! The four permission modes.
#![warn(missing_docs)]

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// How much the tools may do without asking.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Mode {
    /// No file is changed. Commands run in a sandbox where the workspace is read-only.
    ReadOnly,
    /// Files in the workspace may be changed. Commands run in a sandbox.
    #[default]
    Workspace,
    /// A person approves every change and command. Approved commands still run in the sandbox.
    Ask,
    /// No sandbox and no questions. Commands still get no provider keys, and the file tools still
    /// keep out of Bowline's own state.
    Full,
}

impl Mode {
    fn name(self) -> &'static str {
        match self {
            Self::ReadOnly => "read-only",
            Self::Workspace => "workspace",
            Self::Ask => "ask",
            Self::Full => "full",
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for Mode {
    type Err = UnknownMode;

    fn from_str(text: &str) -> Result<Self, UnknownMode> {
        [Self::ReadOnly, Self::Workspace, Self::Ask, Self::Full]
            .into_iter()
            .find(|mode| mode.name().eq_ignore_ascii_case(text))
            .ok_or_else(|| UnknownMode(text.to_owned()))
    }
}

/// A text that names no permission mode.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not a permission mode; use read-only, workspace, ask or full")]
pub struct UnknownMode(String);
