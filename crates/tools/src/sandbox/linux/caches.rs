//! The shell's own package caches. The user's stay read-only, since their contents later run
//! unconfined.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::create_folder;
use super::layout::{Layer, Layout};
use crate::Policy;
use crate::policy::paths::follow_links;

const VARIABLES: &[(&str, &str)] = &[
    ("XDG_CACHE_HOME", "xdg"),
    ("PIP_CACHE_DIR", "pip"),
    ("UV_CACHE_DIR", "uv"),
    ("npm_config_cache", "npm"),
    ("GOCACHE", "go-build"),
];

/// What is always shown of the user's cargo folder, and what is shown when nothing can be downloaded.
const CARGO_SETUP: &[&str] = &["bin", "config", "config.toml", "env"];
const CARGO_DOWNLOADS: &[&str] = &["registry/index", "registry/cache", "git/db"];

pub(super) fn provide(policy: &Policy, layout: &mut Layout, command: &mut Command) -> io::Result<()> {
    let options = &policy.options;
    let packages = options.cache_dir.join("packages");
    create_folder(&packages)?;
    layout.add(&packages, Layer::Writable(packages.clone()));
    command.envs(VARIABLES.iter().map(|(variable, name)| (variable, packages.join(name))));
    if options.allow_net {
        command.env("GOMODCACHE", packages.join("go-modules"));
    }
    let users_cargo = std::env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(options.home.as_ref()?.join(".cargo")))
        .map(|folder| follow_links(&options.workspace.join(folder)))
        .filter(|folder| folder.is_dir() && policy.unreadable(folder).is_none());
    match users_cargo {
        Some(folder) if layout.is_writable(&folder) => {}
        Some(folder) => cover_cargo_home(&folder, policy, layout)?,
        None => _ = command.env("CARGO_HOME", packages.join("cargo")),
    }
    Ok(())
}

/// Mounts the shell's cargo folder at the path of the user's: at another path, cargo would rebuild
/// every dependency each time the user and the shell took turns.
fn cover_cargo_home(users: &Path, policy: &Policy, layout: &mut Layout) -> io::Result<()> {
    let options = &policy.options;
    let own = options.cache_dir.join("cargo");
    create_folder(&own)?;
    // The user's credentials are covered along with the rest.
    layout
        .layers
        .retain(|(path, layer)| *layer != Layer::Hidden || path.parent() != Some(users) || path.is_dir());
    layout.add(users, Layer::Writable(own));
    for name in CARGO_SETUP.iter().chain(if options.allow_net { &[] } else { CARGO_DOWNLOADS }) {
        if let Ok(source) = users.join(name).canonicalize() {
            layout.add(users.join(name), Layer::ReadOnly(source));
        }
    }
    Ok(())
}
