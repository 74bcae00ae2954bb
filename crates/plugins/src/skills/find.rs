//! Finding a plugin's skill and command files.

use std::path::{Path, PathBuf};

use super::Kind;
use crate::Plugin;

/// How far folders may nest below `skills/` or `commands/`.
const MAX_DEPTH: usize = 4;
/// The most entries that are looked at below one of them, which also ends a loop of links.
const MAX_ENTRIES: usize = 10_000;

pub(super) struct Found {
    pub kind: Kind,
    pub file: PathBuf,
    /// What its place calls it.
    pub name: String,
}

/// Skills, then commands, each in the order of their paths.
pub(super) fn files_of(plugin: &Plugin) -> Vec<Found> {
    let mut found = Vec::new();
    for root in &plugin.skills {
        walk(root, 0, &mut { MAX_ENTRIES }, &mut |folder, entries| {
            let is_skill = |path: &&PathBuf| name_of(path).eq_ignore_ascii_case("SKILL.md");
            let Some(file) = entries.iter().find(is_skill) else { return true };
            found.push(Found { kind: Kind::Skill, file: file.clone(), name: name_of(folder) });
            false
        });
    }
    let commands = plugin.commands.iter().flat_map(|root| markdown_files(root));
    found.extend(commands.map(|(name, file)| Found { kind: Kind::Command, file, name }));
    found
}

/// The Markdown files at or below a path, each with its name: `a/b.md` is `a:b`.
pub fn markdown_files(root: &Path) -> Vec<(String, PathBuf)> {
    let mut files = Vec::from_iter(root.is_file().then(|| root.to_owned()));
    walk(root, 0, &mut { MAX_ENTRIES }, &mut |_, entries| {
        let is_markdown = |path: &&PathBuf| {
            path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
                && !name_of(path).eq_ignore_ascii_case("README.md")
        };
        files.extend(entries.iter().filter(is_markdown).cloned());
        true
    });
    let named = |file: PathBuf| {
        let base = if file == root { root.parent()? } else { root };
        let place = file.strip_prefix(base).ok()?.with_extension("");
        Some((place.to_string_lossy().replace('/', ":"), file))
    };
    files.into_iter().filter_map(named).collect()
}

/// `visit` gets each folder and its entries, and says whether to go into them.
fn walk(folder: &Path, depth: usize, budget: &mut usize, visit: &mut dyn FnMut(&Path, &[PathBuf]) -> bool) {
    let entries = folder.read_dir().into_iter().flatten().flatten().take(*budget).map(|entry| entry.path());
    let mut entries: Vec<_> = entries.collect();
    *budget -= entries.len();
    entries.retain(|path| !name_of(path).starts_with('.') && !path.ends_with("node_modules"));
    entries.sort();
    if visit(folder, &entries) && depth < MAX_DEPTH {
        for inner in entries.iter().filter(|path| path.is_dir()) {
            walk(inner, depth + 1, budget, visit);
        }
    }
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
